//===- Hessian.h - A layer's input, to second order -----------------------===//

#ifndef RPTQ_LIB_QUANTIZE_HESSIAN_H
#define RPTQ_LIB_QUANTIZE_HESSIAN_H

#include "rptq/Support/Matrix.h"

namespace mlir::rptq {

/// Rows of activations from all samples, prepared for least squares: each has
/// `mean` taken from it, and is then multiplied by its own factor.
struct WeightedRows {
  /// `factors` has a row for each sample, or is empty if all are 1. Unless
  /// `centre` is set, `mean` is zero.
  WeightedRows(ArrayRef<Matrix> samples, const Matrix &factors, bool centre);

  Matrix operator[](size_t sample) const;

  ArrayRef<Matrix> samples;
  const Matrix &factors;
  /// One row, weighted by the squares of the factors.
  Matrix mean;
};

/// `transpose(X) * X` for a layer's input `X`.
class Hessian {
public:
  explicit Hessian(const WeightedRows &input);
  explicit Hessian(Matrix values) : values(std::move(values)) {}

  const Matrix &get() const { return values; }

  /// The upper triangular `U` for which `transpose(U) * U` is the inverse of
  /// this, after `damping` times its mean diagonal is added to the diagonal.
  /// Nothing if that is not positive definite.
  std::optional<Matrix> factorInverse(float damping) const;

private:
  Matrix values;
};

/// Changes `weight` by ridge regression, so that it takes `input`, whose
/// Hessian is `hessian`, closer to `target`.
void fitWeight(Matrix &weight, const WeightedRows &input,
               const Hessian &hessian, const WeightedRows &target);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_HESSIAN_H
