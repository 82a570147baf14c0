//===- Pipelines.cpp - The compiler's phases, by name ---------------------===//

#include "rptq/Driver/Pipelines.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Transforms/Passes.h"
#include "rptq/Codegen/CPU/Passes.h"
#include "rptq/Codegen/Common/Emitter.h"
#include "rptq/Codegen/GPU/Passes.h"
#include "rptq/Dialect/RPTQ/IR/RPTQDialect.h"
#include "rptq/Dialect/RPTQ/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rptq;

void rptq::buildFusePipeline(OpPassManager &pm) {
  OpPassManager &function = pm.nest<func::FuncOp>();
  function.addPass(createFuseReorderPass());
  function.addPass(createVerifyOrdersPass());
  function.addPass(createDequantizeFirstPass({.onlyIfNeeded = true}));
  function.addPass(createCSEPass());
  function.addPass(createFuseEpiloguesPass());
}

void rptq::buildCPUKernelsPipeline(OpPassManager &pm, StringRef target) {
  pm.addPass(createConvertToVectorPass({target.str()}));
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
}

void rptq::buildCPUToLLVMPipeline(OpPassManager &pm) {
  pm.addPass(createPackKernelArgumentsPass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertVectorToLLVMPass());
  pm.addPass(createConvertMathToLLVMPass());
  pm.addPass(createFinalizeMemRefToLLVMConversionPass());
  pm.addPass(createConvertFuncToLLVMPass());
  pm.addPass(createArithToLLVMConversionPass());
  pm.addPass(createConvertControlFlowToLLVMPass());
  pm.addPass(createUBToLLVMConversionPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
}

void rptq::buildGPUKernelsPipeline(OpPassManager &pm, StringRef target) {
  pm.addPass(createConvertToGPUPass({target.str()}));
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
}

void rptq::buildGPUToNVVMPipeline(OpPassManager &pm) {
  OpPassManager &kernels = pm.nest<gpu::GPUModuleOp>();
  kernels.addPass(createSCFToControlFlowPass());
  kernels.addPass(createConvertToNVVMPass());
  kernels.addPass(createReconcileUnrealizedCastsPass());
}

void rptq::registerDialects(DialectRegistry &registry) {
  registry.insert<func::FuncDialect, gpu::GPUDialect, NVVM::NVVMDialect,
                  RPTQDialect>();
  registerKernelDialects(registry);
}

namespace {
struct TargetOptions : PassPipelineOptions<TargetOptions> {
  Option<std::string> target{*this, "target", llvm::cl::desc("What to run on")};

  StringRef getOr(StringRef fallback) const {
    return target.hasValue() ? target.getValue() : fallback;
  }
};
} // namespace

void rptq::registerPasses() {
  registerTransformsPasses();
  registerRPTQPasses();
  registerCPUPasses();
  registerGPUPasses();
  PassPipelineRegistration<>("rptq-fuse",
                             "Fuse reorders, verify orders, fuse epilogues",
                             buildFusePipeline);
  PassPipelineRegistration<TargetOptions>(
      "rptq-cpu-kernels", "Turn fused IR into kernels in the vector dialect",
      [](OpPassManager &pm, const TargetOptions &options) {
        buildCPUKernelsPipeline(pm, options.getOr("host"));
      });
  PassPipelineRegistration<>("rptq-cpu-to-llvm",
                             "Lower CPU kernels to the LLVM dialect",
                             buildCPUToLLVMPipeline);
  PassPipelineRegistration<TargetOptions>(
      "rptq-gpu-kernels", "Turn fused IR into kernels in the gpu dialect",
      [](OpPassManager &pm, const TargetOptions &options) {
        buildGPUKernelsPipeline(pm, options.getOr("sm_80"));
      });
  PassPipelineRegistration<>("rptq-gpu-to-nvvm",
                             "Lower GPU kernels to the LLVM and NVVM dialects",
                             buildGPUToNVVMPipeline);
}
