//===- Sites.cpp - The orders and types of activations --------------------===//

#include "Sites.h"

#include "Clustering.h"
#include "Statistics.h"

using namespace mlir;
using namespace mlir::rptq;

// The paper's numbers of clusters.
static constexpr int64_t kClustersPerInput = 32;
static constexpr int64_t kClustersPerHead = 4;

static RankedTensorType getRowsType(QuantizedType element, OrderAttr order) {
  int64_t channels = element.getClusterBounds().back();
  return withOrder(
      RankedTensorType::get({ShapedType::kDynamic, channels}, element), 1,
      order);
}

/// Gives each cluster the grid that covers the ranges of its channels.
static QuantizedType getStaticType(MLIRContext *context, unsigned bits,
                                   const Clusters &clusters,
                                   const ChannelRanges &ranges) {
  SmallVector<float> scales;
  SmallVector<int32_t> zeroPoints;
  ArrayRef<int32_t> channels = clusters.channels;
  for (int32_t size : clusters.sizes) {
    float min = 0;
    float max = 0;
    for (int32_t channel : channels.take_front(size)) {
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

static RankedTensorType getStaticRows(MLIRContext *context, unsigned bits,
                                      const Clusters &clusters,
                                      const ChannelRanges &ranges) {
  return getRowsType(getStaticType(context, bits, clusters, ranges),
                     makeOrder(context, clusters.channels));
}

/// Clusters each of `groups` equal runs of channels by itself, on the extremes
/// of all of `tensors`.
static Clusters clusterRanges(ArrayRef<ChannelRanges> tensors, int64_t groups,
                              int64_t count, std::mt19937_64 &random) {
  int64_t size = std::ssize(tensors.front().min) / groups;
  Clusters clusters;
  for (int64_t group = 0; group < groups; ++group) {
    Matrix features(size, 2 * std::ssize(tensors));
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t tensor = 0; tensor < std::ssize(tensors); ++tensor) {
        features(i, 2 * tensor) = tensors[tensor].min[group * size + i];
        features(i, 2 * tensor + 1) = tensors[tensor].max[group * size + i];
      }
    }
    clusters.append(clusterByKMeans(features, count, random));
  }
  return clusters;
}

RankedTensorType SitePlanner::planInput(Value input, ArrayRef<Matrix> samples) {
  MLIRContext *context = input.getContext();
  if (scaling == Scaling::Static) {
    ChannelRanges ranges(samples);
    return getStaticRows(context, bits,
                         clusterRanges(ranges, 1, kClustersPerInput, random),
                         ranges);
  }
  // A cluster's scale follows its largest value, which the fourth moment
  // foretells better than the second.
  Clusters clusters = clusterBySize(
      ChannelMoments(samples, getNumChannels(input.getType())).fourth);
  // With no samples any order will do. This one costs what a real one does.
  if (samples.empty())
    llvm::shuffle(clusters.channels.begin(), clusters.channels.end(), random);
  return getRowsType(QuantizedType::get(context, bits, scaling, clusters.sizes),
                     makeOrder(context, clusters.channels));
}

std::array<RankedTensorType, 3>
SitePlanner::planAttention(AttentionOp op,
                           std::array<ArrayRef<Matrix>, 3> samples) {
  MLIRContext *context = op.getContext();
  int64_t size = op.getHeadSize();
  int64_t heads = getNumChannels(op.getKey().getType()) / size;
  if (scaling == Scaling::Dynamic) {
    SmallVector<int32_t> sizes(heads, static_cast<int32_t>(size));
    RankedTensorType type =
        getRowsType(QuantizedType::get(context, bits, scaling, sizes), {});
    return {op.repeatForGroups(type), type, type};
  }
  // The query heads of a group count as one, with the range of them all.
  ChannelRanges query(samples[0]);
  query.min = poolGroups<float>(
      op, query.min, [](float a, float b) { return std::min(a, b); });
  query.max = poolGroups<float>(
      op, query.max, [](float a, float b) { return std::max(a, b); });
  ChannelRanges key(samples[1]);
  ChannelRanges value(samples[2]);
  Clusters shared =
      clusterRanges({query, key}, heads, kClustersPerHead, random);
  Clusters own = clusterRanges(value, heads, kClustersPerHead, random);
  return {op.repeatForGroups(getStaticRows(context, bits, shared, query)),
          getStaticRows(context, bits, shared, key),
          getStaticRows(context, bits, own, value)};
}

RankedTensorType
SitePlanner::planAttentionResult(AttentionOp op,
                                 ArrayRef<Matrix> samples) const {
  MLIRContext *context = op.getContext();
  int64_t channels = getNumChannels(op.getType());
  if (scaling == Scaling::Dynamic)
    return getRowsType(
        QuantizedType::get(context, bits, scaling,
                           cutEqualClusters(channels, op.getHeadSize())),
        getOrder(op.getType()));
  // The samples are in V's order already.
  Clusters clusters = {
      llvm::to_vector(llvm::seq<int32_t>(channels)),
      llvm::to_vector(
          getQuantization(op.repeatForGroups(op.getValue().getType()))
              .getClusterSizes())};
  return getRowsType(
      getStaticType(context, bits, clusters, ChannelRanges(samples)),
      getOrder(op.getType()));
}
