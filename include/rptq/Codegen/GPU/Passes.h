//===- Passes.h - Lowering for GPUs ---------------------------------------===//

#ifndef RPTQ_CODEGEN_GPU_PASSES_H
#define RPTQ_CODEGEN_GPU_PASSES_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::rptq {

struct GPUTarget;
struct Program;

/// Plans the launches of the model in `module`, whose orders are verified. They
/// name the kernels that `rptq-convert-to-gpu` makes of the same module.
FailureOr<Program> planGPUProgram(ModuleOp module, const GPUTarget &target);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "rptq/Codegen/GPU/Passes.h.inc"

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_GPU_PASSES_H
