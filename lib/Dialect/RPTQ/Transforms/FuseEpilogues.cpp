//===- FuseEpilogues.cpp - Fold ops into their producers ------------------===//

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"
#include "rptq/Dialect/RPTQ/Transforms/Passes.h"

namespace mlir::rptq {
#define GEN_PASS_DEF_FUSEEPILOGUESPASS
#include "rptq/Dialect/RPTQ/Transforms/Passes.h.inc"
} // namespace mlir::rptq

using namespace mlir;
using namespace mlir::rptq;

/// An epilogue would see estimates that are yet to be made exact.
static bool hasShortlist(Operation *op) {
  auto linear = dyn_cast<LinearOp>(op);
  return linear && linear.getShortlist();
}

/// The linear layer that produces `value` for one user, and has not yet added
/// a residual, which is the last step of its float epilogue.
static LinearOp getOpenLinear(Value value) {
  auto linear = value.getDefiningOp<LinearOp>();
  return linear && value.hasOneUse() && !linear.getResidual() &&
                 !hasShortlist(linear)
             ? linear
             : LinearOp();
}

/// activation(linear(x)) => linear(x) activation
static LogicalResult fuseActivation(ActivationOp op,
                                    PatternRewriter &rewriter) {
  LinearOp linear = getOpenLinear(op.getInput());
  if (!linear || linear.getActivation() || linear.getMultiplier())
    return failure();
  rewriter.modifyOpInPlace(linear, [&] { linear.setActivation(op.getKind()); });
  rewriter.replaceOp(op, linear);
  return success();
}

/// add(r, linear(x)) => linear(x) residual r
/// multiply(m, linear(x)) => linear(x) multiplier m
template <typename OpTy>
static LogicalResult fuseOperand(OpTy op, PatternRewriter &rewriter) {
  for (auto [product, other] : {std::pair(op.getRhs(), op.getLhs()),
                                std::pair(op.getLhs(), op.getRhs())}) {
    LinearOp linear = getOpenLinear(product);
    if (!linear)
      continue;
    MutableOperandRange slot = std::is_same_v<OpTy, AddOp>
                                   ? linear.getResidualMutable()
                                   : linear.getMultiplierMutable();
    if (!slot.empty())
      continue;
    // The other operand may be computed after the layer.
    rewriter.moveOpBefore(linear, op);
    rewriter.modifyOpInPlace(linear, [&] { slot.assign(other); });
    rewriter.replaceOp(op, linear);
    return success();
  }
  return failure();
}

/// quantize(producer(x)) => producer(x) with a quantized result
static LogicalResult fuseQuantize(QuantizeOp op, PatternRewriter &rewriter) {
  Value input = op.getInput();
  Operation *producer = input.getDefiningOp();
  if (!isa_and_present<LayerNormOp, LinearOp, RopeOp, AttentionOp, HadamardOp>(
          producer) ||
      !input.hasOneUse() || hasShortlist(producer))
    return failure();
  rewriter.modifyOpInPlace(producer, [&] { input.setType(op.getType()); });
  rewriter.replaceOp(op, input);
  return success();
}

namespace {
struct FuseEpiloguesPass
    : rptq::impl::FuseEpiloguesPassBase<FuseEpiloguesPass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(fuseActivation)
        .add(fuseOperand<AddOp>)
        .add(fuseOperand<MultiplyOp>)
        .add(fuseQuantize);
    if (failed(applyPatternsGreedily(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
