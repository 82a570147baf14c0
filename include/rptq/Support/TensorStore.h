//===- TensorStore.h - Named tensors, loaded on demand --------------------===//

#ifndef RPTQ_SUPPORT_TENSORSTORE_H
#define RPTQ_SUPPORT_TENSORSTORE_H

#include "rptq/Support/Files.h"
#include "rptq/Support/Matrix.h"

#include <map>

namespace mlir::rptq {

/// A tensor that is read or computed each time that it is asked for, so that a
/// model need not fit in memory. A vector loads as one row.
struct LazyTensor {
  static LazyTensor of(SmallVector<int64_t> shape, Matrix values);
  static LazyTensor of(Matrix values) {
    SmallVector<int64_t> shape = {values.rows(), values.columns()};
    return of(shape, std::move(values));
  }
  static LazyTensor of(ByteMatrix values);

  SmallVector<int64_t> shape;
  /// As safetensors names it.
  std::string dtype = "F32";
  /// Set for F32, F16 and BF16.
  std::function<Matrix()> loadFloats = {};
  /// Set for U8.
  std::function<ByteMatrix()> loadBytes = {};
};

/// Ordered, so that the same tensors are always written as the same bytes.
using TensorStore = std::map<std::string, LazyTensor, std::less<>>;

/// Finds a tensor of floats, or of bytes if `isBytes`, and checks its shape.
Expected<LazyTensor> findTensor(const TensorStore &store, StringRef name,
                                ArrayRef<int64_t> shape, bool isBytes = false);

/// Maps a safetensors file and adds its tensors to `store`. One that
/// `writeSafetensors` wrote is first checked for damage.
Error readSafetensors(const Path &path, TensorStore &store);

/// The same for a file of `torch.save`, in either of its formats. Its pickle is
/// read as data: nothing that it names is called.
Error readTorchFile(const Path &path, TensorStore &store);

/// Whether `writeSafetensors` wrote this file.
bool isOwnSafetensors(const Path &path);

/// Writes the tensors, loading one at a time. Floats are written as BF16 if
/// that is their type, and as F32 otherwise.
Error writeSafetensors(const Path &path, const TensorStore &store);

} // namespace mlir::rptq

#endif // RPTQ_SUPPORT_TENSORSTORE_H
