//===- ConvertToVector.cpp - A model to its kernels -----------------------===//

#include "Kernels.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "rptq/Codegen/CPU/Passes.h"
#include "rptq/Codegen/CPU/Target.h"

namespace mlir::rptq {
#define GEN_PASS_DEF_CONVERTTOVECTORPASS
#include "rptq/Codegen/CPU/Passes.h.inc"
} // namespace mlir::rptq

using namespace mlir;
using namespace mlir::rptq;

static LogicalResult verifySupported(Operation *op) {
  for (Value operand : op->getOperands()) {
    if (!isMatrix(operand.getType()) && !isVector(operand.getType()))
      continue;
    if (!isWeight(operand.getDefiningOp()) || isa<ReorderOp>(op))
      return op->emitOpError(
          "needs the reorders of its weights fused: run -rptq-fuse-reorder");
    if (!PanelLayout::supports(cast<RankedTensorType>(operand.getType())))
      return op->emitOpError("cannot be compiled: weights must have 4 or 8 "
                             "bits, or be float");
  }
  auto linear = dyn_cast<LinearOp>(op);
  if (linear && !getQuantization(linear.getInput().getType()) !=
                    !getQuantization(linear.getWeight().getType()))
    return op->emitOpError("cannot be compiled: input and weight must both be "
                           "quantized, or both be float");
  return success();
}

FailureOr<Program> rptq::planCPUProgram(ModuleOp module,
                                        const CPUTarget &target) {
  FailureOr<ModelSignature> model = ModelSignature::get(module);
  if (failed(model))
    return failure();
  return ProgramBuilder::build(
      *model, target.dot.lanes, [&](Operation *op, ProgramBuilder &builder) {
        if (failed(verifySupported(op)))
          return failure();
        if (auto linear = dyn_cast<LinearOp>(op))
          planLinear(linear, target.dot, builder);
        else if (auto attention = dyn_cast<AttentionOp>(op))
          planAttention(attention, target.dot, builder);
        else
          planRowOp(op, target.dot, builder);
        return success();
      });
}

/// Returns the scratch that the function needs.
static int64_t emitKernel(Emitter &e, const Program::Entry &entry,
                          const Schedule &schedule) {
  SmallVector<Type> types(entry.argumentNames.size() + 1,
                          MemRefType::get(ShapedType::kDynamic, e.i8));
  types.append(3, e.getIndexType());
  auto function = func::FuncOp::create(e, entry.getSymbol(schedule),
                                       e.getFunctionType(types, {}));
  Block *body = function.addEntryBlock();
  for (auto [argument, name] :
       llvm::zip(body->getArguments(), entry.argumentNames))
    argument.setLoc(NameLoc::get(e.getStringAttr(name)));

  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(body);
  Frame frame(e, *body, entry.argumentNames);
  entry.kernel->emit(frame, schedule);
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
    for (const Program::Entry &entry : program->kernels)
      for (const Schedule &schedule : entry.kernel->getSchedules())
        scratchBytes = std::max(scratchBytes, emitKernel(e, entry, schedule));
    emitScratchSize(e, scratchBytes);

    // Compiled code calls no maths library.
    RewritePatternSet patterns(&getContext());
    populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
      return name == "math.erf" || name == "math.log2";
    });
    return applyPatternsGreedily(module, std::move(patterns));
  }
};
} // namespace
