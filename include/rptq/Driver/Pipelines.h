//===- Pipelines.h - The compiler's phases, by name -----------------------===//

#ifndef RPTQ_DRIVER_PIPELINES_H
#define RPTQ_DRIVER_PIPELINES_H

#include "mlir/Pass/PassManager.h"

namespace mlir::rptq {

/// `rptq-fuse`: from explicit reorders and quantization to the fused, verified
/// IR that every back end starts from.
void buildFusePipeline(OpPassManager &pm);

/// `rptq-cpu-kernels`: from fused IR to kernels in the vector dialect.
void buildCPUKernelsPipeline(OpPassManager &pm, StringRef target);

/// `rptq-cpu-to-llvm`: from those kernels to the LLVM dialect.
void buildCPUToLLVMPipeline(OpPassManager &pm);

/// `rptq-gpu-kernels`: from fused IR to kernels in the gpu dialect.
void buildGPUKernelsPipeline(OpPassManager &pm, StringRef target);

/// `rptq-gpu-to-nvvm`: from those kernels to the LLVM and NVVM dialects.
void buildGPUToNVVMPipeline(OpPassManager &pm);

/// Registers the dialects that a model has in any phase.
void registerDialects(DialectRegistry &registry);

/// Registers every pass and pipeline above.
void registerPasses();

} // namespace mlir::rptq

#endif // RPTQ_DRIVER_PIPELINES_H
