//===- ConvertToVector.cpp - A model to its kernels -----------------------===//

#include "Kernels.h"
#include "rptq/Codegen/CPU/Passes.h"
#include "rptq/Codegen/CPU/Target.h"
#include "rptq/Codegen/Common/Math.h"

namespace mlir::rptq {
#define GEN_PASS_DEF_CONVERTTOVECTORPASS
#include "rptq/Codegen/CPU/Passes.h.inc"
} // namespace mlir::rptq

using namespace mlir;
using namespace mlir::rptq;

FailureOr<Program> rptq::planCPUProgram(ModuleOp module,
                                        const CPUTarget &target) {
  return planProgram(module, {target.dot, cpu::planLinear, cpu::planAttention});
}

/// Returns the scratch that the function needs.
static int64_t emitKernel(Emitter &e, StringRef symbol,
                          ArrayRef<std::string> argumentNames,
                          function_ref<void(Frame &)> emit) {
  SmallVector<Type> types(argumentNames.size() + 1,
                          MemRefType::get(ShapedType::kDynamic, e.i8));
  types.append(3, e.getIndexType());
  auto function = func::FuncOp::create(e, symbol, e.getFunctionType(types, {}));
  Block *body = function.addEntryBlock();
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(body);
  ArrayRef<BlockArgument> task = body->getArguments().take_back(4);
  Frame frame(e, *body, argumentNames, task[0],
              {Expr(e, task[1]), Expr(e, task[2])}, Expr(e, task[3]));
  emit(frame);
  func::ReturnOp::create(e);
  return frame.getScratchBytes();
}

static void emitScratchSize(Emitter &e, int64_t bytes) {
  auto function = func::FuncOp::create(e, rptq_runtime::kScratchSizeSymbol,
                                       e.getFunctionType({}, e.getI64Type()));
  e.setInsertionPointToStart(function.addEntryBlock());
  func::ReturnOp::create(e, Expr(bytes).materialize(e, e.getI64Type()));
}

namespace {
struct ConvertToVectorPass
    : rptq::impl::ConvertToVectorPassBase<ConvertToVectorPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerKernelDialects(registry);
  }

  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }

  LogicalResult convert(ModuleOp module) {
    Expected<CPUTarget> cpu = CPUTarget::get(target);
    if (!cpu)
      return emitError(module.getLoc(), llvm::toString(cpu.takeError()));
    FailureOr<Program> program = planCPUProgram(module, *cpu);
    if (failed(program))
      return failure();

    module.getBody()->clear();
    module->setDiscardableAttrs(ArrayRef<NamedAttribute>());
    Emitter e(ImplicitLocOpBuilder::atBlockEnd(UnknownLoc::get(&getContext()),
                                               module.getBody()),
              cpu->dot.lanes);
    int64_t scratchBytes = 0;
    auto add = [&](StringRef symbol, ArrayRef<std::string> names, auto emit) {
      scratchBytes = std::max(scratchBytes, emitKernel(e, symbol, names, emit));
    };
    for (const Program::Entry &entry : program->kernels)
      for (const Schedule &schedule : entry.kernel->getSchedules())
        add(entry.getSymbol(schedule), entry.argumentNames,
            [&](Frame &frame) { entry.kernel->emit(frame, schedule); });
    add(rptq_runtime::kArithmeticProbeSymbol, {"data"},
        [&](Frame &frame) { cpu::emitArithmeticProbe(frame, cpu->dot); });
    add(rptq_runtime::kMemoryProbeSymbol, {"data"}, cpu::emitMemoryProbe);
    emitScratchSize(e, scratchBytes);

    return approximateMath(module, cpu->scale);
  }
};
} // namespace
