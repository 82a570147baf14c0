//===- RPTQTypes.h - Quantized elements and the cache ---------------------===//

#ifndef RPTQ_DIALECT_RPTQ_IR_RPTQTYPES_H
#define RPTQ_DIALECT_RPTQ_IR_RPTQTYPES_H

#include "rptq/Dialect/RPTQ/IR/RPTQAttributes.h"

#define GET_TYPEDEF_CLASSES
#include "rptq/Dialect/RPTQ/IR/RPTQTypes.h.inc"

namespace mlir::rptq {

/// Far above any published model's. Indices below it are exact as floats.
inline constexpr int64_t kLargestDimension = 1 << 21;

/// The size of a tensor's last dimension.
inline int64_t getNumChannels(Type tensor) {
  return cast<RankedTensorType>(tensor).getShape().back();
}

/// A tensor's element type if it is quantized, and null otherwise.
inline QuantizedType getQuantization(Type tensor) {
  return dyn_cast<QuantizedType>(
      cast<RankedTensorType>(tensor).getElementType());
}

/// `rows` with each head of `headSize` channels there `times` times in a row,
/// with its order and its clusters, which must not cross heads.
RankedTensorType repeatHeads(RankedTensorType rows, int64_t headSize,
                             int64_t times);

/// For each cluster that `repeatHeads` gives, the one that it repeats.
SmallVector<int32_t> getRepeatedClusters(QuantizedType type, int64_t headSize,
                                         int64_t times);

// The type constraints of RPTQTypes.td.
bool isIndices(Type type);
bool isVector(Type type);
bool isMatrix(Type type);
bool isFloatRows(Type type);
bool isQuantizedRows(Type type);

} // namespace mlir::rptq

#endif // RPTQ_DIALECT_RPTQ_IR_RPTQTYPES_H
