//===- DotInstruction.cpp - The descriptor of a product -------------------===//

#include "rptq/Codegen/Common/DotInstruction.h"

using namespace mlir;
using namespace mlir::rptq;

DotInstruction DotInstruction::getFloatForm() const {
  DotInstruction form = *this;
  form.depth = 1;
  form.emitSmall = nullptr;
  form.emit = [](const Expr &sums, const Expr &lhs, const Expr &rhs) {
    return fma(lhs, rhs, sums);
  };
  return form;
}

Expr rptq::addCluster(const Expr &total, const Expr &sums, const RowTerms &row,
                      const PanelTerms &panel) {
  // One zero point for all columns leaves an addition, which takes no
  // multiplier from the products.
  const Expr &zero = panel.negatedZeroPoint;
  Expr steps = !zero.isLiteral() && isa<VectorType>(zero.getType())
                   ? fma(zero, row.codeSum, sums)
                   : sums + zero * row.codeSum;
  // Every schedule rounds in this order, so a row's result does not depend on
  // its batch.
  return fma(steps * panel.scale, row.scale, total);
}

void rptq::emitTile(Emitter &e, const DotInstruction &dot, const Tile &tile,
                    function_ref<void(int64_t, int64_t, Expr)> use) {
  bool isSmall = dot.emitSmall && tile.mostUnsigned <= INT8_MAX;
  DotInstruction::EmitFn *emit = isSmall ? dot.emitSmall : dot.emit;
  auto addSlice = [&](Exprs &sums, const Expr &step, int64_t slice) {
    Exprs panel;
    for (int64_t vector : llvm::seq(tile.vectors))
      panel.push_back(tile.loadPanel(step, slice, vector));
    for (int64_t row : llvm::seq(tile.rows)) {
      Expr word =
          tile.loadRow(row, step * tile.slices + slice).splat(dot.lanes);
      for (int64_t vector : llvm::seq(tile.vectors)) {
        Expr &sum = sums[row * tile.vectors + vector];
        sum = tile.panelIsUnsigned ? emit(sum, panel[vector], word)
                                   : emit(sum, word, panel[vector]);
      }
    }
  };
  Exprs zeros(tile.rows * tile.vectors,
              e.vector(dot.isFloat() ? e.f32 : e.i32, 0));
  auto addSteps = [&](const Expr &first, const Expr &count, int64_t firstSlice,
                      int64_t endSlice) {
    return e.fold(
        {0, count}, 1, zeros,
        [&](Expr step, ArrayRef<Expr> carried) {
          Exprs sums(carried);
          for (int64_t slice : llvm::seq(firstSlice, endSlice))
            addSlice(sums, first + step, slice);
          return sums;
        },
        tile.staysRolled);
  };

  Expr steps = tile.steps.end - tile.steps.begin;
  Exprs totals;
  if (isSmall && dot.hasHalfSums) {
    // Each operand adds two products to a half, which is widened before it can
    // overflow.
    auto operands = static_cast<int64_t>(llvm::bit_floor<uint64_t>(
        INT16_MAX / (tile.mostUnsigned * -INT8_MIN * 2)));
    int64_t run = std::max<int64_t>(operands / tile.slices, 1);
    totals =
        e.fold({0, steps}, run, zeros, [&](Expr done, ArrayRef<Expr> carried) {
          Exprs sums(carried);
          for (int64_t slice = 0; slice < tile.slices; slice += operands) {
            Exprs halves = addSteps(
                tile.steps.begin + done, run == 1 ? 1 : min(steps - done, run),
                slice, std::min(slice + operands, tile.slices));
            for (auto [sum, half] : llvm::zip_equal(sums, halves))
              sum = sum + sumOfPairs(half.bitcast(e.i16).to(e.i32));
          }
          return sums;
        });
  } else {
    totals = addSteps(tile.steps.begin, steps, 0, tile.slices);
  }
  for (int64_t index : llvm::seq(std::ssize(totals)))
    use(index / tile.vectors, index % tile.vectors, totals[index]);
}
