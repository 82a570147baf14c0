//===- Passes.h - Lowering for CPUs ---------------------------------------===//

#ifndef RPTQ_CODEGEN_CPU_PASSES_H
#define RPTQ_CODEGEN_CPU_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::rptq {

struct CPUTarget;
struct Program;

/// Plans the launches of the model in `module`, whose orders are verified. They
/// name the kernels that `rptq-convert-to-vector` makes of the same module.
FailureOr<Program> planCPUProgram(ModuleOp module, const CPUTarget &target);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "rptq/Codegen/CPU/Passes.h.inc"

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_CPU_PASSES_H
