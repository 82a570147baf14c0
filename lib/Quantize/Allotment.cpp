//===- Allotment.cpp - Spend bits where they help most --------------------===//

#include "Allotment.h"

#include "Balance.h"
#include "Sites.h"
#include "Survey.h"

using namespace mlir;
using namespace mlir::rptq;

/// What a weight may have beyond its nominal width, scales included.
static constexpr double kMostExtraBits = 0.4;
/// What the weights of a large model get beyond their width and their scales.
/// With clusters of 128, 4-bit weights then take 4.25 bits.
static constexpr double kSpareBitsPerWeight = 1.0 / 16;
/// A small model loses more to rounding, and 8 MB cost it little.
static constexpr double kLeastSpareBits = 64e6;
/// A bfloat16 scale and a zero point in a byte.
static constexpr double kClusterBits = 24;

namespace {
/// Bits that some tensors share.
class Budget {
public:
  /// A tensor of `size` numbers brings `bits` for each, and will get from
  /// `least` to two more than that.
  void add(Operation *layer, double size, double harm, unsigned bits,
           unsigned least) {
    claims.push_back({layer, size, harm, least, std::min(bits + 2, 8U)});
    spare += (bits - least) * size;
  }
  void addSpare(double bits) { spare += bits; }
  void spend(DenseMap<Operation *, unsigned> &widths);

private:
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

  std::vector<Claim> claims;
  double spare = 0;
};
} // namespace

void Budget::spend(DenseMap<Operation *, unsigned> &widths) {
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
  for (const Claim &claim : claims)
    widths[claim.layer] = claim.bits;
}

static bool isOpen(Role role, Operation *op, const Scheme &scheme) {
  return !isHead(op) && scheme.getBits(role, op) < 8 &&
         !scheme.getNamedBits(role, op);
}

static bool isSurveyed(Operation *op, const TensorStore &weights) {
  return weights.contains(getFindingName(op, Finding::Fisher));
}

static Budget getWeightBudget(Block &body, const Scheme &scheme,
                              const TensorStore &weights) {
  Budget budget;
  DenseMap<Value, double> clusters;
  double total = 0;
  double scaleBits = 0;
  for (LinearOp op : body.getOps<LinearOp>()) {
    // Layers that share an input take the first one's clusters.
    clusters.try_emplace(op.getInput(), cutInput(op, scheme).size());
    if (!isOpen(Role::Weights, op, scheme))
      continue;
    auto rows = static_cast<double>(getNumChannels(op.getType()));
    auto columns = static_cast<double>(getNumChannels(op.getInput().getType()));
    double size = rows * columns;
    unsigned bits = scheme.getBits(Role::Weights, op);
    // At two bits a zero point is too coarse for the estimate to hold.
    budget.add(op, size,
               isSurveyed(op, weights) ? estimateWeightHarm(op, weights) : size,
               bits, bits > 3 ? bits - 1 : bits);
    // A row too short to pay for even one scale is left out of the account.
    if (kMostExtraBits * columns >= kClusterBits) {
      total += size;
      scaleBits += kClusterBits * rows * clusters[op.getInput()];
    }
  }
  budget.addSpare(
      std::min(std::max(kSpareBitsPerWeight * total, kLeastSpareBits),
               kMostExtraBits * total - scaleBits));
  return budget;
}

static Budget getKeyBudget(Block &body, const Scheme &scheme,
                           const TensorStore &weights) {
  Budget budget;
  for (AttentionOp op : body.getOps<AttentionOp>()) {
    if (!isOpen(Role::Keys, op, scheme))
      continue;
    auto size = static_cast<double>(getNumChannels(op.getKey().getType()));
    unsigned bits = scheme.getBits(Role::Keys, op);
    budget.add(op, size,
               isSurveyed(op.getKey().getDefiningOp(), weights)
                   ? estimateKeyHarm(op, weights)
                   : size,
               bits, std::max(bits - 1, 2U));
  }
  return budget;
}

DenseMap<Operation *, unsigned>
rptq::allotBits(Block &body, const Scheme &scheme, const TensorStore &weights) {
  DenseMap<Operation *, unsigned> widths;
  getWeightBudget(body, scheme, weights).spend(widths);
  getKeyBudget(body, scheme, weights).spend(widths);
  return widths;
}
