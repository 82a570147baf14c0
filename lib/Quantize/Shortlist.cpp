//===- Shortlist.cpp - Which bits of a head most logits can do without ----===//

#include "Shortlist.h"

#include "Statistics.h"

using namespace mlir;
using namespace mlir::rptq;

/// These hold all but a few percent of a language model's probability, and take
/// a few percent of the head's time.
static constexpr int64_t kGroups = 1024;
static constexpr int64_t kBits = 4;
/// In nats. Half its square, on those few percent, is under 0.001 of KL.
static constexpr double kMostDeviation = 0.25;

/// What each cluster adds to the variance of an estimate's error.
static std::vector<double> findVariances(const Weight &weight,
                                         ArrayRef<Matrix> samples) {
  QuantizedType type = getQuantization(weight.type);
  ChannelMoments input(samples, getNumChannels(weight.type));
  SmallVector<int32_t> bounds = type.getClusterBounds();
  std::vector<double> variances;
  for (int64_t cluster : llvm::seq(type.getNumClusters())) {
    double inputs = 0;
    for (int32_t channel : llvm::seq(bounds[cluster], bounds[cluster + 1]))
      inputs += input.variance[channel] + std::pow(input.mean[channel], 2);
    double scales = 0;
    for (int64_t row : llvm::seq(weight.scales.rows()))
      scales += std::pow(weight.scales[row, cluster], 2);
    // What is left out is uniform over one step of the top bits.
    double steps = std::pow(4, type.getBits() - kBits) / 12;
    variances.push_back(inputs * steps * scales /
                        static_cast<double>(weight.scales.rows()));
  }
  return variances;
}

ShortlistAttr rptq::chooseShortlist(LinearOp head, ArrayRef<Matrix> samples,
                                    const TensorStore &store) {
  QuantizedType type = getQuantization(head.getWeight().getType());
  if (!type || type.getBits() <= kBits ||
      getNumChannels(head.getType()) < 16 * kGroups)
    return {};
  // A model that has only shapes gets what real ones usually do.
  int64_t exact = 1;
  if (!samples.empty()) {
    std::vector<double> variances =
        findVariances(Weight::read(head.getWeight(), store), samples);
    while (llvm::sum_of(llvm::drop_begin(variances, exact)) >
           kMostDeviation * kMostDeviation)
      ++exact;
  }
  if (2 * exact > type.getNumClusters())
    return {};
  return ShortlistAttr::get(head.getContext(), kGroups, exact, kBits);
}
