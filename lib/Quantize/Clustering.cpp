//===- Clustering.cpp - Group channels that are alike ---------------------===//

#include "Clustering.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <numeric>

using namespace mlir;
using namespace mlir::rptq;

void Clusters::append(const Clusters &other) {
  auto first = static_cast<int32_t>(channels.size());
  for (int32_t channel : other.channels)
    channels.push_back(first + channel);
  sizes.append(other.sizes);
}

Clusters Clusters::repeat(int64_t size, int64_t times) const {
  Clusters repeated;
  Clusters run;
  const int32_t *next = channels.begin();
  for (int32_t own : sizes) {
    run.sizes.push_back(own);
    while (own-- > 0)
      run.channels.push_back(static_cast<int32_t>(*next++ % size));
    if (std::ssize(run.channels) < size)
      continue;
    for (int64_t time = 0; time < times; ++time)
      repeated.append(run);
    run = {};
  }
  return repeated;
}

SmallVector<int32_t> rptq::rankLargestFirst(ArrayRef<double> values) {
  auto ranking = llvm::to_vector(llvm::seq<int32_t>(values.size()));
  llvm::sort(ranking, [&](int32_t a, int32_t b) {
    return std::tie(values[b], a) < std::tie(values[a], b);
  });
  return ranking;
}

static double getSquaredDistance(ArrayRef<float> a, ArrayRef<float> b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i)
    sum += (double{a[i]} - b[i]) * (double{a[i]} - b[i]);
  return sum;
}

/// k-means++: draws each centre with a chance that grows with its squared
/// distance from those before it. Stops early if every point is a centre.
static Matrix seedCentres(const Matrix &points, int64_t count,
                          std::mt19937_64 &random) {
  SmallVector<int32_t> chosen = {
      static_cast<int32_t>(random() % points.rows())};
  std::vector<double> nearest(points.rows(), HUGE_VAL);
  std::vector<double> cumulative(points.rows());
  while (std::ssize(chosen) < count) {
    for (int64_t i = 0; i < points.rows(); ++i)
      nearest[i] =
          std::min(nearest[i], getSquaredDistance(points.row(i),
                                                  points.row(chosen.back())));
    std::partial_sum(nearest.begin(), nearest.end(), cumulative.begin());
    if (cumulative.back() == 0)
      break;
    double draw = std::generate_canonical<double, 53>(random);
    chosen.push_back(static_cast<int32_t>(
        llvm::lower_bound(cumulative, draw * cumulative.back()) -
        cumulative.begin()));
  }
  return points.gatherRows(chosen);
}

namespace {
struct KMeans {
  /// Runs Lloyd's iteration from the given centres.
  KMeans(const Matrix &points, Matrix seeds);

  /// Returns whether any point moved.
  bool assign(const Matrix &points);
  void moveCentres(const Matrix &points);

  Matrix centres;
  std::vector<int64_t> labels;
  double inertia = 0;
};
} // namespace

KMeans::KMeans(const Matrix &points, Matrix seeds)
    : centres(std::move(seeds)), labels(points.rows(), -1) {
  constexpr int kMostRounds = 100;
  for (int round = 0; round < kMostRounds && assign(points); ++round)
    moveCentres(points);
}

bool KMeans::assign(const Matrix &points) {
  bool moved = false;
  inertia = 0;
  for (int64_t i = 0; i < points.rows(); ++i) {
    std::pair<double, int64_t> nearest = {HUGE_VAL, 0};
    for (int64_t centre = 0; centre < centres.rows(); ++centre)
      nearest = std::min(
          nearest,
          {getSquaredDistance(points.row(i), centres.row(centre)), centre});
    inertia += nearest.first;
    moved |= std::exchange(labels[i], nearest.second) != nearest.second;
  }
  return moved;
}

void KMeans::moveCentres(const Matrix &points) {
  // A running mean, which leaves a centre with no points where it is.
  std::vector<float> counts(centres.rows());
  for (int64_t i = 0; i < points.rows(); ++i) {
    float share = 1 / ++counts[labels[i]];
    for (auto [to, from] : llvm::zip(centres.row(labels[i]), points.row(i)))
      to = std::lerp(to, from, share);
  }
}

Clusters rptq::clusterByKMeans(const Matrix &features, int64_t count,
                               std::mt19937_64 &random) {
  constexpr int kRestarts = 10;
  KMeans best(features, seedCentres(features, count, random));
  for (int restart = 1; restart < kRestarts; ++restart) {
    KMeans other(features, seedCentres(features, count, random));
    if (other.inertia < best.inertia)
      best = std::move(other);
  }

  // GPTQ does best when the largest channels are rounded first.
  std::vector<float> origin(features.columns());
  std::vector<double> distances(best.centres.rows());
  for (int64_t centre = 0; centre < best.centres.rows(); ++centre)
    distances[centre] = getSquaredDistance(best.centres.row(centre), origin);

  Clusters clusters;
  for (int64_t centre : rankLargestFirst(distances)) {
    size_t before = clusters.channels.size();
    for (int32_t channel = 0; channel < features.rows(); ++channel)
      if (best.labels[channel] == centre)
        clusters.channels.push_back(channel);
    if (size_t size = clusters.channels.size() - before)
      clusters.sizes.push_back(static_cast<int32_t>(size));
  }
  return clusters;
}

SmallVector<int32_t> rptq::cutEvenly(int64_t channels, int64_t count) {
  count = std::min(count, channels);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t index) {
    return static_cast<int32_t>(channels / count + (index < channels % count));
  });
}

SmallVector<int32_t> rptq::cutEqualClusters(int64_t channels, int64_t width,
                                            int64_t unit) {
  // Unless they are asked for, narrower ones would spend too much on scales.
  int64_t narrowest = std::min<int64_t>(width, 64);
  width =
      std::max(width / unit, llvm::divideCeilSigned(narrowest, unit)) * unit;
  if (channels % width != 0 && narrowest % unit == 0 &&
      channels % narrowest == 0)
    width = narrowest;
  SmallVector<int32_t> sizes;
  for (int64_t left = channels; left > 0; left -= width)
    sizes.push_back(static_cast<int32_t>(std::min(left, width)));
  return sizes;
}
