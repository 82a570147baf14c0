//===- ConvertToGPU.cpp - A model to its kernels --------------------------===//

#include "Kernels.h"
#include "WarpTile.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "rptq/Codegen/Common/Math.h"
#include "rptq/Codegen/GPU/Passes.h"
#include "rptq/Codegen/GPU/Target.h"

namespace mlir::rptq {
#define GEN_PASS_DEF_CONVERTTOGPUPASS
#include "rptq/Codegen/GPU/Passes.h.inc"
} // namespace mlir::rptq

using namespace mlir;
using namespace mlir::rptq;
using namespace mlir::rptq::cuda;

/// Only a memref of static size is passed as a bare pointer. Nothing checks the
/// size, so it is one that no memory has.
static constexpr int64_t kUnbounded = int64_t{1} << 60;

static void registerDialects(DialectRegistry &registry) {
  registerKernelDialects(registry);
  registry.insert<gpu::GPUDialect, NVVM::NVVMDialect>();
}

/// Returns the shared memory that the kernel needs.
static int64_t emitKernel(ImplicitLocOpBuilder &b, const Program::Entry &entry,
                          const Schedule &schedule) {
  SmallVector<Type> types(entry.argumentNames.size(),
                          MemRefType::get(kUnbounded, b.getI8Type()));
  types.append(2, b.getIndexType());
  auto function = gpu::GPUFuncOp::create(b, entry.getSymbol(schedule),
                                         b.getFunctionType(types, {}));
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
  function.setKnownBlockSize(
      ArrayRef<int32_t>{static_cast<int32_t>(schedule.threads), 1, 1});
  // Otherwise ptxas may spill registers to fit more blocks.
  function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                    b.getI32IntegerAttr(1));

  Block &body = function.front();
  BlockEmitter e(ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), &body),
                 schedule.threads);
  Expr launchRows(e, body.getArgument(types.size() - 2));
  Expr taskRows(e, body.getArgument(types.size() - 1));
  Expr first = Expr(e, gpu::BlockIdOp::create(e, gpu::Dimension::y)) * taskRows;
  Expr end = min(first + taskRows, launchRows);
  Expr part(e, gpu::BlockIdOp::create(e, gpu::Dimension::x));
  Value shared = gpu::DynamicSharedMemoryOp::create(
      e, MemRefType::get(
             ShapedType::kDynamic, e.i8, AffineMap(),
             e.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup)));

  Frame frame(e, body, entry.argumentNames, shared, {first, end}, part);
  e.reserveScratch(frame);
  entry.kernel->emit(frame, schedule);
  gpu::ReturnOp::create(e);
  return frame.getScratchBytes();
}

/// Plans the model in `module`, and emits its kernels, which is the only way to
/// learn how much shared memory they need.
static FailureOr<Program> planAndEmit(ModuleOp module, const GPUTarget &target,
                                      OwningOpRef<gpu::GPUModuleOp> &kernels) {
  FailureOr<Program> program =
      planProgram(module, {kMMA, cuda::planLinear, cuda::planAttention});
  if (failed(program))
    return failure();

  ImplicitLocOpBuilder b(UnknownLoc::get(module.getContext()),
                         module.getContext());
  kernels = gpu::GPUModuleOp::create(b, "kernels");
  b.setInsertionPointToStart(kernels->getBody());
  llvm::StringMap<int64_t> sharedBytes;
  for (const Program::Entry &entry : program->kernels) {
    for (const Schedule &schedule : entry.kernel->getSchedules()) {
      int64_t bytes = emitKernel(b, entry, schedule);
      if (bytes > target.sharedBytes)
        return emitError(module.getLoc())
               << "the model is too wide for " << target.name << ": kernel "
               << entry.name << " needs " << bytes
               << " bytes of shared memory, but a block has "
               << target.sharedBytes;
      sharedBytes[entry.getSymbol(schedule)] = bytes;
    }
  }
  for (rptq_runtime::Launch &launch : program->manifest.launches)
    for (rptq_runtime::Variant &variant : launch.variants)
      variant.sharedBytes = sharedBytes[variant.symbol];
  return program;
}

FailureOr<Program> rptq::planGPUProgram(ModuleOp module,
                                        const GPUTarget &target) {
  DialectRegistry registry;
  registerDialects(registry);
  module.getContext()->appendDialectRegistry(registry);
  module.getContext()->loadAllAvailableDialects();
  OwningOpRef<gpu::GPUModuleOp> kernels;
  return planAndEmit(module, target, kernels);
}

namespace {
struct ConvertToGPUPass : rptq::impl::ConvertToGPUPassBase<ConvertToGPUPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
  }

  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }

  LogicalResult convert(ModuleOp module) {
    const GPUTarget *found = findGPUTarget(target);
    if (!found)
      return emitError(module.getLoc()) << "unknown GPU '" << target << "'";
    OwningOpRef<gpu::GPUModuleOp> kernels;
    if (failed(planAndEmit(module, *found, kernels)))
      return failure();

    module.getBody()->clear();
    module->setDiscardableAttrs(ArrayRef<NamedAttribute>());
    module.push_back(kernels.release());
    return approximateMath(module);
  }
};
} // namespace
