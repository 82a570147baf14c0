//===- Kernels.h - The launches for each op -------------------------------===//

#ifndef RPTQ_LIB_CODEGEN_CPU_KERNELS_H
#define RPTQ_LIB_CODEGEN_CPU_KERNELS_H

#include "rptq/Codegen/Common/Program.h"

namespace mlir::rptq::cpu {

void planLinear(LinearOp op, ProgramBuilder &builder);
void planAttention(AttentionOp op, ProgramBuilder &builder);

/// See `kArithmeticProbeSymbol`. Each takes "data".
void emitArithmeticProbe(Frame &frame, const DotInstruction &dot);
void emitMemoryProbe(Frame &frame);

/// Launches what makes the shortlisted results of `op` exact.
void planShortlist(LinearOp op, const PanelLayout &remainder,
                   ProgramBuilder &builder);

} // namespace mlir::rptq::cpu

#endif // RPTQ_LIB_CODEGEN_CPU_KERNELS_H
