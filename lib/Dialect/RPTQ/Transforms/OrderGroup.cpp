//===- OrderGroup.cpp - Axes that share an order --------------------------===//

#include "OrderGroup.h"

using namespace mlir;
using namespace mlir::rptq;

OrderGroup::OrderGroup(const Axis &seed) : axes({seed}) {
  // `axes` is the work list too, and grows while it is read.
  for (size_t next = 0; next < axes.size(); ++next) {
    Axis axis = axes[next];
    if (axis.getOrder() != seed.getOrder())
      pin = {axis.value.getLoc(), "the orders around it disagree already"};
    if (Operation *producer = axis.value.getDefiningOp())
      follow(producer, axis);
    else
      pin = {axis.value.getLoc(), "an argument fixes its order"};
    for (Operation *user : axis.value.getUsers())
      follow(user, axis);
  }
}

void OrderGroup::follow(Operation *op, const Axis &axis) {
  auto ordered = dyn_cast<OrderedOpInterface>(op);
  if (!ordered) {
    pin = {op->getLoc(), op->hasTrait<OpTrait::ReturnLike>()
                             ? "a returned value fixes its order"
                             : "an op that knows no orders fixes its order"};
    return;
  }
  for (const OrderConstraint &constraint : ordered.getOrderConstraints()) {
    if (!llvm::is_contained(constraint.axes, axis))
      continue;
    if (constraint.isGrouped()) {
      pin = {op->getLoc(), "a group of heads shares its order"};
      continue;
    }
    if (constraint.base)
      pin = {op->getLoc(), "an op that mixes channels fixes its order"};
    else if (constraint.span != 0)
      spans.emplace_back(op, constraint.span);
    for (const Axis &tied : constraint.axes)
      if (!llvm::is_contained(axes, tied))
        axes.push_back(tied);
  }
}

static bool keepsClusters(const Axis &axis, OrderAttr order) {
  QuantizedType type = getQuantization(axis.getType());
  if (!type || !axis.isLast())
    return true;
  SmallVector<int32_t> sources =
      getSourcePositions(axis.getOrder(), order, axis.getSize());
  SmallVector<int32_t> bounds = type.getClusterBounds();
  for (auto [begin, end] : llvm::zip(bounds, llvm::drop_begin(bounds)))
    for (int32_t source : ArrayRef(sources).slice(begin, end - begin))
      if (source < begin || source >= end)
        return false;
  return true;
}

std::optional<OrderGroup::Obstacle>
OrderGroup::findObstacle(OrderAttr order) const {
  if (pin)
    return pin;
  for (auto [op, span] : spans)
    if (findCrossing(order, span))
      return Obstacle{op->getLoc(), span == 1 ? "it must stay in natural order"
                                              : "a channel would cross a head"};
  for (const Axis &axis : axes)
    if (!keepsClusters(axis, order))
      return Obstacle{axis.value.getLoc(), "a channel would leave its cluster"};
  return std::nullopt;
}

void OrderGroup::setOrder(OrderAttr order) const {
  for (Axis axis : axes)
    axis.value.setType(withOrder(axis.getType(), axis.dim, order));
}
