//===- Sites.cpp - The orders and types of activations --------------------===//

#include "Sites.h"

using namespace mlir;
using namespace mlir::rptq;

/// Gives each cluster the grid that covers the ranges of its channels, or of
/// the `whole` tensor.
static QuantizedType getStaticType(MLIRContext *context, unsigned bits,
                                   const Clusters &clusters,
                                   const ChannelRanges &ranges, bool whole) {
  SmallVector<float> scales;
  SmallVector<int32_t> zeroPoints;
  ArrayRef<int32_t> channels = clusters.channels;
  for (int32_t size : clusters.sizes) {
    float min = 0;
    float max = 0;
    for (int32_t channel :
         whole ? clusters.channels : channels.take_front(size)) {
      min = std::min(min, ranges.min[channel]);
      max = std::max(max, ranges.max[channel]);
    }
    channels = channels.drop_front(size);
    Grid grid = Grid::cover(min, max, (1 << bits) - 1);
    scales.push_back(grid.scale);
    zeroPoints.push_back(static_cast<int32_t>(grid.zeroPoint));
  }
  return QuantizedType::get(context, bits, Scaling::Static, clusters.sizes,
                            DenseF32ArrayAttr::get(context, scales),
                            DenseI32ArrayAttr::get(context, zeroPoints));
}

SitePlan SitePlanner::plan(const Clusters &clusters, unsigned bits,
                           const ChannelRanges &ranges) const {
  Type element = Float32Type::get(context);
  if (bits != kFloatBits)
    element =
        recipe.isStatic()
            ? getStaticType(context, bits, clusters, ranges,
                            recipe.grouping == Grouping::Whole)
            : QuantizedType::get(context, bits,
                                 bits == 8 ? Scaling::Dynamic : Scaling::Fitted,
                                 clusters.sizes);
  return {RankedTensorType::get(
              {ShapedType::kDynamic, std::ssize(clusters.channels)}, element,
              makeOrder(context, clusters.channels)),
          clusters.sizes};
}

/// `extremes` has pairs of a least and a greatest value for each channel.
Clusters SitePlanner::group(Site site, const Matrix &extremes) {
  int64_t count = recipe.grouping == Grouping::Whole
                      ? 1
                      : recipe.clusters[llvm::to_underlying(site)];
  Clusters clusters = Clusters::inOrder(cutEvenly(extremes.rows(), count));
  if (count == 1 || !recipe.reorders[llvm::to_underlying(site)] ||
      getMagnitude(extremes.flat()) == 0)
    return clusters;
  if (recipe.grouping == Grouping::KMeans)
    return clusterByKMeans(extremes, count, random);

  std::vector<double> ranges(extremes.rows());
  for (int64_t i = 0; i < extremes.rows(); ++i)
    for (int64_t j = 0; j < extremes.columns(); j += 2)
      ranges[i] += extremes[i, j + 1] - extremes[i, j];
  clusters.channels = rankLargestFirst(ranges);
  return clusters;
}

/// Groups each of `runs` equal runs of channels by itself, on the extremes of
/// all of `tensors`.
Clusters SitePlanner::groupRanges(Site site, ArrayRef<ChannelRanges> tensors,
                                  int64_t runs) {
  int64_t size = std::ssize(tensors.front().min) / runs;
  Clusters clusters;
  for (int64_t run = 0; run < runs; ++run) {
    Matrix extremes(size, 2 * std::ssize(tensors));
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t tensor = 0; tensor < std::ssize(tensors); ++tensor) {
        extremes[i, 2 * tensor] = tensors[tensor].min[run * size + i];
        extremes[i, 2 * tensor + 1] = tensors[tensor].max[run * size + i];
      }
    }
    clusters.append(group(site, extremes));
  }
  return clusters;
}

/// The largest power of two that divides all of `sizes`.
static int64_t getMixing(ArrayRef<int32_t> sizes) {
  constexpr int32_t kMost = 128;
  int32_t all = kMost;
  for (int32_t size : sizes)
    all |= size;
  return all & -all;
}

unsigned rptq::getInputBits(LinearOp op, const Scheme &scheme) {
  // The head has a third of a small model's products, and gains nothing from
  // floats.
  return isHead(op) ? 8 : scheme.getBits(getInputRole(op), op);
}

SmallVector<int32_t> rptq::cutInput(LinearOp op, const Scheme &scheme) {
  // At 128 channels a rescale costs a few percent of a cluster's products, and
  // a scale and zero point 0.19 bits a weight. An input of few bits needs more
  // scales than that, and a sparse one most.
  int64_t width = 128;
  if (getInputBits(op, scheme) < 8)
    width = getInputSite(op) == Site::Hidden ? 32 : 64;
  auto attention = op.getInput().getDefiningOp<AttentionOp>();
  return cutEqualClusters(getNumChannels(op.getInput().getType()), width,
                          attention ? attention.getHeadSize() : 1);
}

SitePlan SitePlanner::planInput(LinearOp op, const Scheme &scheme,
                                ArrayRef<Matrix> samples,
                                const Matrix &tokenWeights) {
  unsigned bits = getInputBits(op, scheme);
  Site site = getInputSite(op);
  int64_t channels = getNumChannels(op.getInput().getType());
  if (recipe.isStatic()) {
    ChannelRanges ranges(samples, channels);
    if (site != Site::Values)
      return plan(groupRanges(site, ranges, 1), bits, ranges);
    ChannelRanges natural = ranges;
    for (auto [position, channel] : llvm::enumerate(attended.channels)) {
      natural.min[channel] = ranges.min[position];
      natural.max[channel] = ranges.max[position];
    }
    return plan(attended, bits, natural);
  }

  if (site == Site::Values || !recipe.calibrates)
    return plan(Clusters::inOrder(cutInput(op, scheme)), bits);

  // A cluster's scale follows its largest value, which the fourth moment
  // foretells better than the second.
  Clusters clusters = {
      rankLargestFirst(ChannelMoments(samples, channels, tokenWeights).fourth),
      cutInput(op, scheme)};
  if (samples.empty())
    llvm::shuffle(clusters.channels.begin(), clusters.channels.end(), random);
  SitePlan result = plan(clusters, bits);
  if (bits < 8)
    result.mixing = getMixing(clusters.sizes);
  return result;
}

std::array<SitePlan, 3>
SitePlanner::planAttention(AttentionOp op, std::array<unsigned, 3> bits,
                           std::array<ArrayRef<Matrix>, 3> samples) {
  int64_t channels = getNumChannels(op.getKey().getType());
  int64_t heads = channels / op.getHeadSize();
  std::array<ChannelRanges, 3> ranges;
  Clusters shared = Clusters::inOrder(cutEvenly(channels, heads));
  Clusters own = shared;
  if (recipe.isStatic()) {
    // The query heads of a group count as one, with the range of them all.
    ranges = {
        ChannelRanges(samples[0], getNumChannels(op.getType())).poolGroups(op),
        ChannelRanges(samples[1], channels),
        ChannelRanges(samples[2], channels)};
    shared = groupRanges(Site::Scores, ArrayRef(ranges).take_front(2), heads);
    own = groupRanges(Site::Values, ranges[2], heads);
  }

  std::array plans = {plan(shared, bits[0], ranges[0]),
                      plan(shared, bits[1], ranges[1]),
                      plan(own, bits[2], ranges[2])};
  plans[0].type = op.repeatForGroups(plans[0].type);
  plans[0].clusters = shared.repeat(op.getHeadSize(), op.getGroupSize()).sizes;
  attended = own.repeat(op.getHeadSize(), op.getGroupSize());
  // Without RoPE, balancing has mixed each head already.
  if (recipe.calibrates && !recipe.isStatic() &&
      op.getKey().getDefiningOp<RopeOp>() && std::min(bits[0], bits[1]) < 8)
    plans[0].mixing = plans[1].mixing = getMixing(shared.sizes);
  return plans;
}
