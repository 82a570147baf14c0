//===- Passes.td - Lowering for CPUs --------------------------------------===//

#ifndef RPTQ_CODEGEN_CPU_PASSES_TD
#define RPTQ_CODEGEN_CPU_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertToVectorPass : Pass<"rptq-convert-to-vector", "::mlir::ModuleOp"> {
  let summary = "Replaces a model by the CPU kernels that run it";
  let description = [{
    Emits a function of vector ops for each schedule of each distinct kernel.
    Layers that differ only in their data share a kernel, so the amount of code
    does not grow with the number of blocks. The pass reads no weights.

    A kernel takes a `memref<?xi8>` for each of its arguments and for its
    scratch, and then its task: the first row, the end row and the part.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"host\"", "The CPU to run on">
  ];
}

def PackKernelArgumentsPass
    : Pass<"rptq-pack-kernel-arguments", "::mlir::ModuleOp"> {
  let summary = "Gives every kernel the signature that the runtime calls";
  let description = [{
    Replaces a kernel's memrefs by one pointer to an array of pointers, and a
    pointer to its scratch, as `KernelFn` in `rptq/Runtime/Manifest.h` has them.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

#endif // RPTQ_CODEGEN_CPU_PASSES_TD
