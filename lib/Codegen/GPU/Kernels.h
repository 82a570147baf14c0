//===- Kernels.h - The launches for each op -------------------------------===//

#ifndef RPTQ_LIB_CODEGEN_GPU_KERNELS_H
#define RPTQ_LIB_CODEGEN_GPU_KERNELS_H

#include "rptq/Codegen/Common/Program.h"

namespace mlir::rptq::cuda {

void planLinear(LinearOp op, ProgramBuilder &builder);
void planAttention(AttentionOp op, ProgramBuilder &builder);

} // namespace mlir::rptq::cuda

#endif // RPTQ_LIB_CODEGEN_GPU_KERNELS_H
