//===- RPTQInterfaces.h - How ops treat channel orders --------------------===//

#ifndef RPTQ_DIALECT_RPTQ_IR_RPTQINTERFACES_H
#define RPTQ_DIALECT_RPTQ_IR_RPTQINTERFACES_H

#include "mlir/IR/OpDefinition.h"
#include "rptq/Dialect/RPTQ/IR/RPTQTypes.h"

namespace mlir::rptq {

/// One dimension of a tensor.
struct Axis {
  Value value;
  unsigned dim;
  /// What the constraining op calls it, for diagnostics.
  StringRef role = {};

  RankedTensorType getType() const {
    return cast<RankedTensorType>(value.getType());
  }
  int64_t getSize() const { return getType().getDimSize(dim); }
  OrderAttr getOrder() const { return rptq::getOrder(getType(), dim); }
  bool isLast() const { return dim + 1 == getType().getRank(); }
  bool operator==(const Axis &other) const {
    return value == other.value && dim == other.dim;
  }
};

/// Axes that must have the same order. Where one has fewer heads than another,
/// each of its heads stands for a group of the other's.
struct OrderConstraint {
  bool isGrouped() const {
    return !llvm::all_equal(llvm::map_range(axes, std::mem_fn(&Axis::getSize)));
  }
  /// The order of `axis`, repeated to the size of the largest.
  OrderAttr getFullOrder(const Axis &axis) const;

  StringRef name;
  SmallVector<Axis, 4> axes;
  /// The order may differ from `base` only within runs of this many channels: a
  /// head's size, 1 where it is fixed, and 0 where it is free.
  int64_t span = 0;
  OrderAttr base = {};
};

/// The first position at which `order` has a channel from another run of
/// `span` channels than `base` has.
std::optional<int64_t> findCrossing(OrderAttr order, int64_t span,
                                    OrderAttr base = {});

LogicalResult verifyClustersCoverColumns(Operation *op);

template <typename ConcreteOp>
struct ClustersCoverColumns
    : OpTrait::TraitBase<ConcreteOp, ClustersCoverColumns> {
  static LogicalResult verifyTrait(Operation *op) {
    return verifyClustersCoverColumns(op);
  }
};

/// MLIR keeps any attribute that an op does not define, so a misspelt one would
/// be ignored. Only those with the prefix of a known dialect may stay.
LogicalResult verifyNoStrayAttributes(Operation *op);

template <typename ConcreteOp>
struct NoStrayAttributes : OpTrait::TraitBase<ConcreteOp, NoStrayAttributes> {
  static LogicalResult verifyTrait(Operation *op) {
    return verifyNoStrayAttributes(op);
  }
};

} // namespace mlir::rptq

#include "rptq/Dialect/RPTQ/IR/RPTQInterfaces.h.inc"

#endif // RPTQ_DIALECT_RPTQ_IR_RPTQINTERFACES_H
