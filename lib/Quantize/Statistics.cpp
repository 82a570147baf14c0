//===- Statistics.cpp - What each channel looks like ----------------------===//

#include "Statistics.h"

using namespace mlir;
using namespace mlir::rptq;

ChannelMoments::ChannelMoments(ArrayRef<Matrix> samples, int64_t channels,
                               const Matrix &tokenWeights)
    : mean(channels), variance(channels), fourth(channels) {
  SmallVector<std::pair<const float *, double>> rows;
  for (auto [index, sample] : llvm::enumerate(samples))
    for (int64_t i = 0; i < sample.rows(); ++i)
      rows.emplace_back(sample.row(i).data(),
                        tokenWeights.empty() ? 1 : tokenWeights.row(index)[i]);

  double total = llvm::sum_of(llvm::make_second_range(rows), 0.0);
  for (auto &[row, share] : rows) {
    share /= total;
    for (int64_t j = 0; j < channels; ++j)
      mean[j] += share * row[j];
  }
  for (auto [row, share] : rows) {
    for (int64_t j = 0; j < channels; ++j) {
      double square = (row[j] - mean[j]) * (row[j] - mean[j]);
      variance[j] += share * square;
      fourth[j] += share * square * square;
    }
  }
}

ChannelRanges::ChannelRanges(ArrayRef<Matrix> samples, int64_t channels)
    : min(channels), max(channels) {
  constexpr float kMomentum = 0.99F;
  for (const Matrix &sample : samples) {
    std::vector<float> low = sample.row(0).vec();
    std::vector<float> high = low;
    for (int64_t i = 1; i < sample.rows(); ++i) {
      for (int64_t j = 0; j < sample.columns(); ++j) {
        low[j] = std::min(low[j], sample[i, j]);
        high[j] = std::max(high[j], sample[i, j]);
      }
    }
    if (&sample == samples.begin()) {
      min = low;
      max = high;
    }
    for (int64_t j = 0; j < sample.columns(); ++j) {
      min[j] = std::lerp(low[j], min[j], kMomentum);
      max[j] = std::lerp(high[j], max[j], kMomentum);
    }
  }
}

ChannelRanges ChannelRanges::poolGroups(AttentionOp op) const {
  ChannelRanges pooled({}, std::ssize(min) / op.getGroupSize());
  for (int64_t channel : llvm::seq(std::ssize(min))) {
    int64_t shared = getSharedChannel(op, channel);
    pooled.min[shared] = std::min(pooled.min[shared], min[channel]);
    pooled.max[shared] = std::max(pooled.max[shared], max[channel]);
  }
  return pooled;
}

Grid Grid::cover(float min, float max, int32_t maxCode) {
  min = std::min(min, 0.0F);
  max = std::max(max, 0.0F);
  float exact = std::max(max - min, QuantizedType::kMinRange) /
                static_cast<float>(maxCode);
  // Rounded up, so that the range still fits.
  uint16_t bits = toBFloat16(exact);
  float scale = fromBFloat16(bits + (fromBFloat16(bits) < exact));
  return {scale, std::nearbyint(-min / scale)};
}
