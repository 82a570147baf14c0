//===- Kernels.h - The launches for each op -------------------------------===//

#ifndef RPTQ_LIB_CODEGEN_CPU_KERNELS_H
#define RPTQ_LIB_CODEGEN_CPU_KERNELS_H

#include "rptq/Codegen/Common/Program.h"

namespace mlir::rptq::cpu {

void planLinear(LinearOp op, ProgramBuilder &builder);
void planAttention(AttentionOp op, ProgramBuilder &builder);

/// Calls `emit` on the rows in `range`: with `tileRows` while that many are
/// left, and then with one.
inline void forEachRowTile(Emitter &e, const Interval &range, int64_t tileRows,
                           function_ref<void(Expr first, int64_t rows)> emit) {
  Expr tiled = range.end - (range.end - range.begin) % tileRows;
  e.loop({range.begin, tiled}, tileRows,
         [&](Expr row) { emit(row, tileRows); });
  if (tileRows > 1)
    e.loop({tiled, range.end}, 1, [&](Expr row) { emit(row, 1); });
}

} // namespace mlir::rptq::cpu

#endif // RPTQ_LIB_CODEGEN_CPU_KERNELS_H
