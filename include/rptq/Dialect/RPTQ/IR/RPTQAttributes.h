//===- RPTQAttributes.h - Channel orders ----------------------------------===//

#ifndef RPTQ_DIALECT_RPTQ_IR_RPTQATTRIBUTES_H
#define RPTQ_DIALECT_RPTQ_IR_RPTQATTRIBUTES_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/TensorEncoding.h"
#include "rptq/Dialect/RPTQ/IR/RPTQDialect.h"

#include "rptq/Dialect/RPTQ/IR/RPTQEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "rptq/Dialect/RPTQ/IR/RPTQAttributes.h.inc"

namespace mlir::rptq {

/// Here and throughout, natural order is a null `OrderAttr`.
OrderAttr makeOrder(MLIRContext *context, ArrayRef<int32_t> channels);

/// The order of dimension `dim`.
OrderAttr getOrder(RankedTensorType type, unsigned dim);

/// The order of the last dimension.
inline OrderAttr getOrder(RankedTensorType type) {
  return getOrder(type, type.getRank() - 1);
}

/// `type` with dimension `dim` in `order`.
RankedTensorType withOrder(RankedTensorType type, unsigned dim,
                           OrderAttr order);

/// The channel at `position` of a dimension in `order`.
inline int64_t getChannel(OrderAttr order, int64_t position) {
  return order ? order.getChannels()[position] : position;
}

/// For each of the `size` positions of `to`, where `from` has that channel.
SmallVector<int32_t> getSourcePositions(OrderAttr from, OrderAttr to,
                                        int64_t size);

} // namespace mlir::rptq

#endif // RPTQ_DIALECT_RPTQ_IR_RPTQATTRIBUTES_H
