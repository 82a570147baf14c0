//===- Passes.td - Lowering for GPUs --------------------------------------===//

#ifndef RPTQ_CODEGEN_GPU_PASSES_TD
#define RPTQ_CODEGEN_GPU_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertToGPUPass : Pass<"rptq-convert-to-gpu", "::mlir::ModuleOp"> {
  let summary = "Replaces a model by the GPU kernels that run it";
  let description = [{
    Emits a `gpu.module` with a kernel for each schedule of each distinct
    kernel, in gpu, vector and NVVM ops. As on the CPU, layers that differ only
    in their data share a kernel, and the pass reads no weights.

    A kernel takes a memref of bytes for each of its arguments, and then the rows
    of the launch and of a block.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"sm_80\"", "The GPU to run on">
  ];
}

def ConvertToNVVMPass : Pass<"rptq-convert-to-nvvm", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Lowers kernels to the LLVM and NVVM dialects";
  let description = [{
    As `-convert-gpu-to-nvvm` with bare pointers, except that math ops become
    LLVM intrinsics and not calls into libdevice. Each is then one instruction
    that rounds as a CPU's does, and PTX can be made with no CUDA toolkit.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect"];
}

#endif // RPTQ_CODEGEN_GPU_PASSES_TD
