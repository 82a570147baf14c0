//===- VerifyOrders.cpp - Enforce order constraints -----------------------===//

#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"
#include "rptq/Dialect/RPTQ/Transforms/Passes.h"

namespace mlir::rptq {
#define GEN_PASS_DEF_VERIFYORDERSPASS
#include "rptq/Dialect/RPTQ/Transforms/Passes.h.inc"
} // namespace mlir::rptq

using namespace mlir;
using namespace mlir::rptq;

static InFlightDiagnostic emitViolation(Operation *op,
                                        const OrderConstraint &constraint,
                                        const Axis &axis, int64_t position) {
  return emitError(op->getLoc())
         << "'" << op->getName() << "' breaks the " << constraint.name
         << " constraint: position " << position << " holds channel "
         << getChannel(constraint.getFullOrder(axis), position) << " in "
         << axis.role;
}

static void noteProducer(InFlightDiagnostic &error, const Axis &axis) {
  error.attachNote(axis.value.getLoc()) << "producer of " << axis.role;
}

static LogicalResult verify(Operation *op, const OrderConstraint &constraint) {
  const Axis &first = constraint.axes.front();
  OrderAttr expected = constraint.getFullOrder(first);
  if (auto position =
          findCrossing(expected, constraint.span, constraint.base)) {
    InFlightDiagnostic error = emitViolation(op, constraint, first, *position);
    error << ", which may not move there";
    noteProducer(error, first);
    return error;
  }

  for (const Axis &other : llvm::drop_begin(constraint.axes)) {
    OrderAttr actual = constraint.getFullOrder(other);
    if (actual == expected)
      continue;
    int64_t position = 0;
    while (getChannel(actual, position) == getChannel(expected, position))
      ++position;
    InFlightDiagnostic error = emitViolation(op, constraint, first, position);
    error << ", but channel " << getChannel(actual, position) << " in "
          << other.role;
    noteProducer(error, first);
    noteProducer(error, other);
    return error;
  }
  return success();
}

LogicalResult rptq::verifyOrders(Operation *root) {
  bool holds = true;
  root->walk([&](OrderedOpInterface op) {
    for (const OrderConstraint &constraint : op.getOrderConstraints())
      holds &= succeeded(::verify(op, constraint));
  });
  return success(holds);
}

namespace {
struct VerifyOrdersPass : rptq::impl::VerifyOrdersPassBase<VerifyOrdersPass> {
  void runOnOperation() override {
    if (failed(verifyOrders(getOperation())))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
