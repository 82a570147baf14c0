//===- RPTQTypes.h - Quantized elements and the cache ---------------------===//

#ifndef RPTQ_DIALECT_RPTQ_IR_RPTQTYPES_H
#define RPTQ_DIALECT_RPTQ_IR_RPTQTYPES_H

#include "rptq/Dialect/RPTQ/IR/RPTQAttributes.h"

#define GET_TYPEDEF_CLASSES
#include "rptq/Dialect/RPTQ/IR/RPTQTypes.h.inc"

namespace mlir::rptq {

/// The size of a tensor's last dimension.
inline int64_t getNumChannels(Type tensor) {
  return cast<RankedTensorType>(tensor).getShape().back();
}

/// A tensor's element type if it is quantized, and null otherwise.
inline QuantizedType getQuantization(Type tensor) {
  return dyn_cast<QuantizedType>(
      cast<RankedTensorType>(tensor).getElementType());
}

// The type constraints of RPTQTypes.td.
bool isIndices(Type type);
bool isVector(Type type);
bool isMatrix(Type type);
bool isFloatRows(Type type);
bool isQuantizedRows(Type type);

} // namespace mlir::rptq

#endif // RPTQ_DIALECT_RPTQ_IR_RPTQTYPES_H
