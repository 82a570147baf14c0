//===- WarpTile.cpp - A warp's product of a panel and rows ----------------===//

#include "WarpTile.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::rptq;
using namespace mlir::rptq::cuda;

void WarpTile::multiply(MutableArrayRef<Expr> sums, const WordPair &panel,
                        const WordPair &rows, bool panelIsUnsigned) const {
  using NVVM::MMATypes;
  std::array types = {MMATypes::u8, MMATypes::s8};
  if (!panelIsUnsigned)
    std::swap(types[0], types[1]);
  Type result = LLVM::LLVMStructType::getLiteral(e.getContext(),
                                                 SmallVector<Type>(4, e.i32));

  std::array<Exprs, kLaneRows> updated;
  for (int64_t first = 0; first < kLaneColumns; first += 2) {
    SmallVector<Value> a;
    SmallVector<Value> c;
    for (const Expr &words : panel)
      for (int64_t column : {first, first + 1})
        a.push_back(words.getElement(column).getValue());
    for (int64_t column : {first, first + 1})
      for (const Expr &sum : sums)
        c.push_back(sum.getElement(column).getValue());

    Value d = NVVM::MmaOp::create(
        e, result, a, {rows[0].getValue(), rows[1].getValue()}, c,
        {16, kMMA.tileRows, kDepth}, /*b1Op=*/std::nullopt,
        NVVM::MMAIntOverflow::wrapped, types,
        std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
    for (int64_t index : llvm::seq(std::ssize(c)))
      updated[index % kLaneRows].emplace_back(
          e, LLVM::ExtractValueOp::create(e, d, index));
  }
  for (auto [sum, elements] : llvm::zip_equal(sums, updated))
    sum = makeVector(elements);
}

Exprs WarpTile::multiplyFloats(int64_t groups, const Interval &steps,
                               function_ref<Expr(Expr)> loadPanel,
                               function_ref<Expr(Expr, Expr)> loadRow) const {
  return e.fold(steps, 1, getZeros(e.f32, groups),
                [&](Expr step, ArrayRef<Expr> carried) {
                  Expr columns = loadPanel(step);
                  Exprs sums(carried);
                  for (int64_t index : llvm::seq(std::ssize(sums)))
                    sums[index] = fma(columns, loadRow(getSumRow(index), step),
                                      sums[index]);
                  return sums;
                });
}
