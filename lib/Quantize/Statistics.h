//===- Statistics.h - What each channel looks like ------------------------===//

#ifndef RPTQ_LIB_QUANTIZE_STATISTICS_H
#define RPTQ_LIB_QUANTIZE_STATISTICS_H

#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"
#include "rptq/Support/Matrix.h"

namespace mlir::rptq {

/// Moments over the tokens of all samples.
struct ChannelMoments {
  /// `tokenWeights` has a row for each sample, or is empty if all count alike.
  ChannelMoments(ArrayRef<Matrix> samples, int64_t channels,
                 const Matrix &tokenWeights = {});

  std::vector<double> mean;
  /// The second and fourth moments about the mean.
  std::vector<double> variance;
  std::vector<double> fourth;
};

/// The paper's ranges: a moving average of each sample's extremes.
struct ChannelRanges {
  ChannelRanges() = default;
  ChannelRanges(ArrayRef<Matrix> samples, int64_t channels);

  /// These ranges of the query of `op`, joined into one for each channel of its
  /// key.
  ChannelRanges poolGroups(AttentionOp op) const;

  std::vector<float> min;
  std::vector<float> max;
};

/// The channel of the key or value of `op` that a channel of its query goes
/// with.
inline int64_t getSharedChannel(AttentionOp op, int64_t channel) {
  int64_t size = op.getHeadSize();
  return channel / size / op.getGroupSize() * size + channel % size;
}

/// The grid of `2^bits` levels that covers a range, widened to hold zero.
struct Grid {
  static Grid cover(float min, float max, int32_t maxCode);

  /// A bfloat16, as stored scales must be.
  float scale;
  float zeroPoint;
};

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_STATISTICS_H
