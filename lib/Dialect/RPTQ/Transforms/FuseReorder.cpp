//===- FuseReorder.cpp - Remove explicit reorders -------------------------===//

#include "OrderGroup.h"
#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"
#include "rptq/Dialect/RPTQ/Transforms/Passes.h"

namespace mlir::rptq {
#define GEN_PASS_DEF_FUSEREORDERPASS
#include "rptq/Dialect/RPTQ/Transforms/Passes.h.inc"
} // namespace mlir::rptq

using namespace mlir;
using namespace mlir::rptq;

/// Gives each use of a weight an op of its own, so that a weight ties no two
/// layers to one order.
static void unshareWeights(func::FuncOp function) {
  function.walk([](Operation *op) {
    if (!isWeight(op))
      return;
    OpBuilder builder(op);
    while (op->getResult(0).hasNUsesOrMore(2)) {
      OpOperand &use = *op->use_begin();
      use.set(builder.clone(*op)->getResult(0));
    }
  });
}

/// Merges the weights that ended up in the same order.
static void reshareWeights(func::FuncOp function) {
  DenseMap<std::tuple<Block *, Attribute, Type>, Value> first;
  function.walk([&](Operation *op) {
    if (!isWeight(op))
      return;
    Value weight = op->getResult(0);
    auto [entry, isNew] = first.try_emplace(
        {op->getBlock(), op->getAttrDictionary(), weight.getType()}, weight);
    if (isNew)
      return;
    weight.replaceAllUsesWith(entry->second);
    op->erase();
  });
}

/// reorder(reorder(x)) => reorder(x), and drops reorders that nothing reads.
static void composeReorders(func::FuncOp function) {
  function.walk([](ReorderOp op) {
    if (auto inner = op.getInput().getDefiningOp<ReorderOp>())
      op.getInputMutable().assign(inner.getInput());
  });
  function.walk([](ReorderOp op) {
    if (op->use_empty())
      op.erase();
  });
}

static bool movesNothing(ReorderOp op, unsigned dim) {
  return getOrder(op.getInput().getType(), dim) == getOrder(op.getType(), dim);
}

/// Gives the group of `from` the order of `to`, if it can take it.
static bool tryAlign(const Axis &from, const Axis &to) {
  OrderGroup group(from);
  if (group.findObstacle(to.getOrder()))
    return false;
  group.setOrder(to.getOrder());
  return true;
}

/// Tries to leave `op` with nothing to move in `dim`.
static bool tryAlign(ReorderOp op, unsigned dim) {
  Axis input = {op.getInput(), dim};
  Axis result = {op.getResult(), dim};
  // Where both sides are in one group, its orders disagree and it is left.
  return movesNothing(op, dim) || tryAlign(input, result) ||
         tryAlign(result, input);
}

/// Returns a value that can stand for the result of `op`, or null.
static Value fuse(ReorderOp op) {
  OpBuilder builder(op);
  auto cloneInOrder = [&](Operation *producer) {
    Value copy = builder.clone(*producer)->getResult(0);
    copy.setType(op.getType());
    return copy;
  };

  Operation *producer = op.getInput().getDefiningOp();
  if (isWeight(producer))
    return cloneInOrder(producer);
  auto dims = llvm::seq<unsigned>(op.getType().getRank());
  if (llvm::all_of(dims, [&](unsigned dim) { return tryAlign(op, dim); }))
    return op.getInput();
  // Other users hold the input's order, but a second op of these kinds that
  // stores in this one costs no more than the reorder, and can be fused on.
  if (isa_and_present<LayerNormOp, EmbeddingOp, RopeOp>(producer))
    return cloneInOrder(producer);
  return {};
}

static void explainWhyLeft(ReorderOp op) {
  InFlightDiagnostic remark = emitRemark(op.getLoc(), "reorder is not fused");
  auto explain = [&](StringRef side, const Axis &from, const Axis &to) {
    if (auto obstacle = OrderGroup(from).findObstacle(to.getOrder()))
      remark.attachNote(obstacle->location)
          << "the " << side << " cannot change: " << obstacle->reason;
  };
  for (unsigned dim : llvm::seq<unsigned>(op.getType().getRank())) {
    if (movesNothing(op, dim))
      continue;
    explain("input", {op.getInput(), dim}, {op.getResult(), dim});
    explain("result", {op.getResult(), dim}, {op.getInput(), dim});
  }
}

namespace {
struct FuseReorderPass : rptq::impl::FuseReorderPassBase<FuseReorderPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    composeReorders(function);
    // Each round removes a reorder, and one that goes may free another.
    for (bool changed = true; changed;) {
      changed = false;
      function.walk([&](ReorderOp op) {
        if (isWeight(op.getInput().getDefiningOp()))
          changed |= tryRemove(op);
      });
      unshareWeights(function);
      function.walk([&](ReorderOp op) { changed |= tryRemove(op); });
    }
    reshareWeights(function);
    function.walk(explainWhyLeft);
  }

  bool tryRemove(ReorderOp op) {
    Value replacement = fuse(op);
    if (!replacement)
      return false;
    Operation *producer = op.getInput().getDefiningOp();
    op.replaceAllUsesWith(replacement);
    op.erase();
    if (producer && isOpTriviallyDead(producer))
      producer->erase();
    ++numFused;
    return true;
  }
};
} // namespace
