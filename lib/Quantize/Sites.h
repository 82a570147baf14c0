//===- Sites.h - The orders and types of activations ----------------------===//

#ifndef RPTQ_LIB_QUANTIZE_SITES_H
#define RPTQ_LIB_QUANTIZE_SITES_H

#include "Clustering.h"
#include "Layers.h"
#include "Statistics.h"

namespace mlir::rptq {

/// How an activation is prepared for the layers that read it.
struct SitePlan {
  /// With its order, and float if it is not quantized.
  RankedTensorType type;
  /// Where it and their weights are cut.
  SmallVector<int32_t> clusters;
  /// The size of a Hadamard transform before rounding, or 1 for none.
  int64_t mixing = 1;
};

/// The width of the input of `op`.
unsigned getInputBits(LinearOp op, const Scheme &scheme);

/// The clusters of the input of `op`, in a recipe that groups by size.
SmallVector<int32_t> cutInput(LinearOp op, const Scheme &scheme);

/// Plans the activations at each of the paper's five sites, from their
/// calibration values.
class SitePlanner {
public:
  /// If the recipe calibrates and there are no samples, orders are made up, so
  /// that they cost what real ones do.
  SitePlanner(const Recipe &recipe, MLIRContext *context, uint64_t seed)
      : recipe(recipe), context(context), random(seed) {}

  /// The input of `op`. At R3 it is in the order of the latest attention's
  /// value, and elsewhere in natural order. `tokenWeights` may be empty.
  SitePlan planInput(LinearOp op, const Scheme &scheme,
                     ArrayRef<Matrix> samples, const Matrix &tokenWeights);

  /// R2 and R3: the operands of `op`, which are in natural order.
  std::array<SitePlan, 3>
  planAttention(AttentionOp op, std::array<unsigned, 3> bits,
                std::array<ArrayRef<Matrix>, 3> samples);

private:
  Clusters group(Site site, const Matrix &extremes);
  Clusters groupRanges(Site site, ArrayRef<ChannelRanges> tensors,
                       int64_t runs);
  SitePlan plan(const Clusters &clusters, unsigned bits,
                const ChannelRanges &ranges = {}) const;

  const Recipe &recipe;
  MLIRContext *context;
  std::mt19937_64 random;
  /// Of the latest attention's result.
  Clusters attended;
};

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_SITES_H
