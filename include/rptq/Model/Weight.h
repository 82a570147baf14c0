//===- Weight.h - The data of a parameter or constant ---------------------===//

#ifndef RPTQ_MODEL_WEIGHT_H
#define RPTQ_MODEL_WEIGHT_H

#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"
#include "rptq/Support/Progress.h"
#include "rptq/Support/TensorStore.h"

namespace mlir::rptq {

/// A weight's data, with rows and columns in the order of its type. A vector
/// is one row.
struct Weight {
  /// Reads the weight that `value` is. `verifyWeights` must have accepted it.
  static Weight read(Value value, const TensorStore &store);

  /// Puts this in `store` as the data of the parameter `name`.
  void write(StringRef name, TensorStore &store) const;

  /// The real numbers that this stands for.
  Matrix dequantize() &&;

  RankedTensorType type;
  /// Empty if quantized.
  Matrix values = {};
  /// One code a byte. These three are empty if the weight is float.
  ByteMatrix codes = {};
  /// By row and cluster. Each is a bfloat16.
  Matrix scales = {};
  ByteMatrix zeroPoints = {};
};

/// Checks that each weight in `root` is there with the right shape, that its
/// floats are finite and that its codes fit in their bits.
Error verifyWeights(Operation *root, const TensorStore &store,
                    const ProgressFn &listener = {});

/// The tensors of `store` that the parameters in `root` are made of, as far
/// as it has them.
TensorStore getUsedTensors(Operation *root, const TensorStore &store);

} // namespace mlir::rptq

#endif // RPTQ_MODEL_WEIGHT_H
