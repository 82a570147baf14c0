//===- MappedTensor.h - A tensor inside a mapped file ---------------------===//

#ifndef RPTQ_LIB_SUPPORT_MAPPEDTENSOR_H
#define RPTQ_LIB_SUPPORT_MAPPEDTENSOR_H

#include "rptq/Support/TensorStore.h"

namespace mlir::rptq {

/// 0 for a type that cannot be loaded. Such a tensor is an error only if used.
int64_t getElementBytes(StringRef dtype);

/// The tensor that starts at `data`, which need not be aligned, and keeps
/// `file` mapped. `strides` are in elements; with none, it is row-major.
/// Nothing if it would reach past `data`.
std::optional<LazyTensor> mapTensor(StringRef dtype, ArrayRef<int64_t> shape,
                                    ArrayRef<int64_t> strides, StringRef data,
                                    std::shared_ptr<llvm::MemoryBuffer> file);

} // namespace mlir::rptq

#endif // RPTQ_LIB_SUPPORT_MAPPEDTENSOR_H
