//===- OrderGroup.h - Axes that share an order ----------------------------===//

#ifndef RPTQ_LIB_DIALECT_RPTQ_TRANSFORMS_ORDERGROUP_H
#define RPTQ_LIB_DIALECT_RPTQ_TRANSFORMS_ORDERGROUP_H

#include "rptq/Dialect/RPTQ/IR/RPTQInterfaces.h"

namespace mlir::rptq {

/// All the axes that order constraints tie, directly or not, to one axis.
class OrderGroup {
public:
  /// Why a group must keep its order.
  struct Obstacle {
    Location location;
    StringRef reason;
  };

  explicit OrderGroup(const Axis &seed);

  /// What prevents `setOrder(order)` from keeping the program's meaning.
  std::optional<Obstacle> findObstacle(OrderAttr order) const;

  /// Changes the type of every member.
  void setOrder(OrderAttr order) const;

private:
  void follow(Operation *op, const Axis &axis);

  SmallVector<Axis> axes;
  /// The ops that let channels move only within a span, and that span.
  SmallVector<std::pair<Operation *, int64_t>> spans;
  /// An obstacle to every order.
  std::optional<Obstacle> pin;
};

} // namespace mlir::rptq

#endif // RPTQ_LIB_DIALECT_RPTQ_TRANSFORMS_ORDERGROUP_H
