//===- Survey.h - Which errors the model's output feels -------------------===//
//
// A small error `e` in an activation adds about `transpose(e) * G * e / 2` to
// the KL divergence, where `G` is the Fisher information there: the mean of
// `g * transpose(g)` over gradients `g` of the log-likelihood of tokens that
// the model itself would draw. A survey runs the float model forward and
// backward on each sample, one block at a time, and sums those.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_LIB_QUANTIZE_SURVEY_H
#define RPTQ_LIB_QUANTIZE_SURVEY_H

#include "DiagonalBlocks.h"
#include "Layers.h"
#include "rptq/Quantize/Calibration.h"
#include "rptq/Quantize/Journal.h"
#include "rptq/Support/Progress.h"

namespace mlir::rptq {

/// The sums that a survey keeps of an op's result.
enum class Finding : uint8_t {
  /// `G`, as `DiagonalBlocks`, of a linear layer or of RoPE. Its blocks are
  /// heads where attention reads it.
  Fisher,
  /// Of a key or value, with each token's head counted by the square of its
  /// gradient: the sums of `x * transpose(x)`, as `DiagonalBlocks`, where `x`
  /// is the head with a 1 after it.
  Scatter,
  /// Of a linear layer's input: how much each token counts, in a row for each
  /// sample. That is the size of the gradient of the layers that read it, as in
  /// GuidedQuant (Kim et al. 2025). An attention sink is one token in a
  /// thousand, yet all later ones read it, and only the gradient shows that.
  TokenWeights,
  /// Of the same, with tokens counted so: for each sample, a row of means, one
  /// of variances, and one that repeats the sum of the tokens' weights.
  Moments,
  /// Of a linear layer: the moments of its input, with each token counted by
  /// this layer's gradient alone. Layers that share an input differ: a sink may
  /// be most of what V's errors reach, and nothing to Q's.
  InputMoments,
  /// Of a block's result: the squared gradient of each held-out token, in a row
  /// for each sample. No other finding comes from the held-out samples.
  HeldOutGradients,
};

/// The tensor that holds a finding.
std::string getFindingName(Operation *op, Finding finding);

/// A finding of `op`, or an empty matrix if no survey has made it.
Matrix loadFinding(const TensorStore &store, Operation *op, Finding finding);

/// The width of the blocks of the `Fisher` of `op`.
int64_t getFisherWidth(Operation *op);

/// Adds all findings to the results of `journal`, going on from what it has.
Error survey(const Blocks &blocks, const TensorStore &weights,
             const Samples &samples, Journal &journal,
             const ProgressFn &listener);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_SURVEY_H
