//===- Findings.h - What a survey says of a tensor ------------------------===//

#ifndef RPTQ_LIB_QUANTIZE_FINDINGS_H
#define RPTQ_LIB_QUANTIZE_FINDINGS_H

#include "Survey.h"

namespace mlir::rptq {

using Figures = std::vector<double>;

/// Of each channel, over all samples.
struct Moments {
  /// `finding` is `Moments` or `InputMoments`.
  Moments(Operation *op, Finding finding, const TensorStore &findings);

  Figures mean;
  Figures variance;
};

/// Of a key or value, with each token counted by how much its errors are felt.
/// The first token often draws most of the attention, and so ends up near zero,
/// where a scale of its own makes its error small.
struct HeadMoments {
  HeadMoments(Value value, const TensorStore &findings);

  DiagonalBlocks fisher;
  Figures mean;
  /// The covariance.
  DiagonalBlocks spread;
};

/// The sum of squares of each column of the weight of `op`, with each row
/// counted by how much its errors are felt. A head's rows count alike.
Figures getColumnSizes(LinearOp op, const TensorStore &weights);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_FINDINGS_H
