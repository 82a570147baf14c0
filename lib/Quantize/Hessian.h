//===- Hessian.h - A layer's input, to second order -----------------------===//

#ifndef RPTQ_LIB_QUANTIZE_HESSIAN_H
#define RPTQ_LIB_QUANTIZE_HESSIAN_H

#include "DiagonalBlocks.h"

namespace mlir::rptq {

/// Rows of activations from all samples, prepared for least squares: each has
/// `mean` taken from it, and is then multiplied by the root of its weight.
struct WeightedRows {
  /// `tokenWeights` has a row for each sample, or is empty if all are 1. Unless
  /// `centre` is set, `mean` is zero.
  WeightedRows(ArrayRef<Matrix> samples, const Matrix &tokenWeights,
               bool centre);

  Matrix operator[](size_t sample) const;

  ArrayRef<Matrix> samples;
  const Matrix &tokenWeights;
  /// One row, with each token counted by its weight.
  Matrix mean;
};

/// `transpose(X) * X` for a layer's input `X`, or its blocks on the diagonal.
class Hessian {
public:
  /// With a `width` of 0, it is whole.
  explicit Hessian(const WeightedRows &input, int64_t width = 0,
                   Precision precision = Precision::Float32);
  explicit Hessian(DiagonalBlocks values) : values(std::move(values)) {}

  const DiagonalBlocks &get() const { return values; }

  /// The upper triangular `U` for which `transpose(U) * U` is the inverse of
  /// this, after `damping` times its mean diagonal is added to the diagonal,
  /// and `shrinkage` times each entry there. Nothing if that is not positive
  /// definite.
  std::optional<DiagonalBlocks> factorInverse(float damping,
                                              float shrinkage = 0) const;

  /// The columns of a block over the tokens of `input`. The larger this is, the
  /// more of the correlations are chance, and do not hold on other text.
  float getColumnsPerToken(const WeightedRows &input) const {
    int64_t tokens = std::ssize(input.samples) * input.samples.front().rows();
    return static_cast<float>(values.columns()) / static_cast<float>(tokens);
  }

private:
  DiagonalBlocks values;
};

/// Changes `weight` by ridge regression, so that it takes `input`, whose
/// Hessian is `hessian`, closer to `target`.
void fitWeight(Matrix &weight, const WeightedRows &input,
               const Hessian &hessian, const WeightedRows &target,
               Precision precision = Precision::Float32);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_HESSIAN_H
