//===- Allotment.cpp - Spend bits where they help most --------------------===//

#include "Allotment.h"

#include "Sites.h"
#include "Survey.h"

using namespace mlir;
using namespace mlir::rptq;

/// What a weight may have beyond its nominal width, on average.
static constexpr double kExtraBits = 0.4;
/// A bfloat16 scale and a zero point in a byte.
static constexpr double kClusterBits = 24;

namespace {
struct Claim {
  /// Each bit halves the step, which takes away three quarters of the harm.
  double getGain() const {
    return std::ldexp(harm, -2 * static_cast<int>(bits)) / size;
  }

  Operation *layer;
  double size;
  double harm;
  unsigned bits;
  unsigned mostBits;
};
} // namespace

/// The KL divergence that rounding the weights of `op` adds, up to a factor
/// that depends on their width alone, once its columns are balanced.
static double estimateHarm(LinearOp op, const TensorStore &weights) {
  Figures variance = Moments(op.getInput().getDefiningOp(), weights).variance;
  Figures sizes(variance.size());
  addColumnSizes(op, weights, sizes);
  double sum = 0;
  for (auto [spread, size] : llvm::zip_equal(variance, sizes))
    sum += std::sqrt(spread * size);
  return sum * sum;
}

DenseMap<Operation *, unsigned>
rptq::allotBits(Block &body, const Scheme &scheme, const TensorStore &weights) {
  std::vector<Claim> claims;
  DenseMap<Value, size_t> clusters;
  double spare = 0;
  for (LinearOp op : body.getOps<LinearOp>()) {
    // Layers that share an input take the first one's clusters.
    clusters.try_emplace(op.getInput(), cutInput(op, scheme).size());
    unsigned bits = scheme.getBits(Role::Weights, op);
    if (isHead(op) || bits >= 8 || scheme.getNamedWeightBits(op))
      continue;
    RankedTensorType type = op.getWeight().getType();
    auto size = static_cast<double>(type.getNumElements());
    // Two bits do far more harm than the estimate says.
    unsigned least = bits > 3 ? bits - 1 : bits;
    bool isSurveyed = weights.contains(getFindingName(op, Finding::Fisher));
    claims.push_back({op, size, isSurveyed ? estimateHarm(op, weights) : size,
                      least, std::min(bits + 2, 8U)});
    spare += (bits - least) * size;
    // A layer too narrow for one cluster to fit the budget does not pay for it.
    if (auto columns = static_cast<double>(type.getDimSize(1));
        kExtraBits * columns >= kClusterBits)
      spare += size *
               (kExtraBits - kClusterBits *
                                 static_cast<double>(clusters[op.getInput()]) /
                                 columns);
  }

  while (true) {
    Claim *best = nullptr;
    for (Claim &claim : claims)
      if (claim.bits < claim.mostBits && claim.size <= spare &&
          (!best || claim.getGain() > best->getGain()))
        best = &claim;
    if (!best)
      break;
    ++best->bits;
    spare -= best->size;
  }
  DenseMap<Operation *, unsigned> widths;
  for (const Claim &claim : claims)
    widths[claim.layer] = claim.bits;
  return widths;
}
