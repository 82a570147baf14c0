//===- Sites.h - The orders and types of activations ----------------------===//

#ifndef RPTQ_LIB_QUANTIZE_SITES_H
#define RPTQ_LIB_QUANTIZE_SITES_H

#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"
#include "rptq/Support/Matrix.h"

#include <random>

namespace mlir::rptq {

/// Chooses the quantized type, order included, of the activations at each of
/// the paper's five sites, from their calibration values.
class SitePlanner {
public:
  SitePlanner(Scaling scaling, unsigned bits)
      : scaling(scaling), bits(bits), random(bits) {}

  void reseed(uint64_t seed) { random.seed(seed); }

  /// R1, R4 and R5: the input of a linear layer, in natural order.
  RankedTensorType planInput(Value input, ArrayRef<Matrix> samples);

  /// R2 and R3: the operands of `op`, in natural order.
  std::array<RankedTensorType, 3>
  planAttention(AttentionOp op, std::array<ArrayRef<Matrix>, 3> samples);

  /// The result of a quantized attention, which keeps V's order.
  RankedTensorType planAttentionResult(AttentionOp op,
                                       ArrayRef<Matrix> samples) const;

private:
  Scaling scaling;
  unsigned bits;
  std::mt19937_64 random;
};

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_SITES_H
