//===- TensorStore.cpp - Named tensors, loaded on demand ------------------===//

#include "rptq/Support/TensorStore.h"

#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace mlir::rptq;

LazyTensor LazyTensor::of(SmallVector<int64_t> shape, Matrix values) {
  auto shared = std::make_shared<Matrix>(std::move(values));
  return {.shape = std::move(shape),
          .loadFloats = [shared] { return *shared; }};
}

LazyTensor LazyTensor::of(ByteMatrix values) {
  auto shared = std::make_shared<ByteMatrix>(std::move(values));
  return {.shape = {shared->rows(), shared->columns()},
          .dtype = "U8",
          .loadBytes = [shared] { return *shared; }};
}

Expected<LazyTensor> rptq::findTensor(const TensorStore &store, StringRef name,
                                      ArrayRef<int64_t> shape, bool isBytes) {
  auto entry = store.find(std::string_view(name));
  if (entry == store.end())
    return makeError("the weights have no tensor '{0}'", name);
  const LazyTensor &tensor = entry->second;
  if (ArrayRef(tensor.shape) != shape)
    return makeError("tensor '{0}' has shape {1}, but {2} was expected", name,
                     llvm::interleaved_array(tensor.shape).str(),
                     llvm::interleaved_array(shape).str());
  if (isBytes ? !tensor.loadBytes : !tensor.loadFloats)
    return makeError("tensor '{0}' has type {1}, but {2} was expected", name,
                     tensor.dtype, isBytes ? "U8" : "F32, F16 or BF16");
  return tensor;
}
