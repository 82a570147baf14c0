//===- DotInstruction.cpp - The descriptor of a product -------------------===//

#include "rptq/Codegen/Common/DotInstruction.h"

using namespace mlir;
using namespace mlir::rptq;

DotInstruction DotInstruction::getFloatForm() const {
  DotInstruction form = *this;
  form.depth = 1;
  form.emit = [](const Expr &sums, const Expr &lhs, const Expr &rhs) {
    return fma(lhs, rhs, sums);
  };
  return form;
}

void rptq::emitTile(Emitter &e, const DotInstruction &dot, const Tile &tile,
                    function_ref<void(int64_t, int64_t, Expr)> use) {
  auto addSlice = [&](Exprs &sums, const Expr &step, int64_t slice) {
    Exprs panel;
    for (int64_t vector : llvm::seq(tile.vectors))
      panel.push_back(tile.loadPanel(step, slice, vector));
    for (int64_t row : llvm::seq(tile.rows)) {
      Expr word =
          tile.loadRow(row, step * tile.slices + slice).splat(dot.lanes);
      for (int64_t vector : llvm::seq(tile.vectors)) {
        Expr &sum = sums[row * tile.vectors + vector];
        sum = tile.panelIsUnsigned ? dot.emit(sum, panel[vector], word)
                                   : dot.emit(sum, word, panel[vector]);
      }
    }
  };

  Exprs zeros(tile.rows * tile.vectors,
              e.vector(dot.isFloat() ? e.f32 : e.i32, 0));
  Exprs totals =
      e.fold(tile.steps, 1, zeros, [&](Expr step, ArrayRef<Expr> carried) {
        Exprs sums(carried);
        for (int64_t slice : llvm::seq(tile.slices))
          addSlice(sums, step, slice);
        return sums;
      });
  for (int64_t row : llvm::seq(tile.rows))
    for (int64_t vector : llvm::seq(tile.vectors))
      use(row, vector, totals[row * tile.vectors + vector].to(e.f32));
}
