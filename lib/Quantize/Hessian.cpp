//===- Hessian.cpp - A layer's input, to second order ---------------------===//

#include "Hessian.h"

#include "llvm/Support/Parallel.h"

#include <cmath>

using namespace mlir;
using namespace mlir::rptq;

WeightedRows::WeightedRows(ArrayRef<Matrix> samples, const Matrix &tokenWeights,
                           bool centre)
    : samples(samples), tokenWeights(tokenWeights),
      mean(1, samples.front().columns()) {
  if (!centre)
    return;
  std::vector<double> sums(mean.columns());
  double total = 0;
  for (auto [index, sample] : llvm::enumerate(samples)) {
    for (int64_t i = 0; i < sample.rows(); ++i) {
      double share = tokenWeights.empty() ? 1 : tokenWeights.row(index)[i];
      total += share;
      for (int64_t j = 0; j < sample.columns(); ++j)
        sums[j] += share * sample[i, j];
    }
  }
  for (int64_t j = 0; j < mean.columns(); ++j)
    mean[0, j] = static_cast<float>(sums[j] / total);
}

Matrix WeightedRows::operator[](size_t sample) const {
  const Matrix &source = samples[sample];
  Matrix rows(source.rows(), source.columns());
  llvm::parallelFor(0, rows.rows(), [&](int64_t i) {
    float factor =
        tokenWeights.empty() ? 1 : std::sqrt(tokenWeights.row(sample)[i]);
    std::ranges::transform(
        source.row(i), mean.flat(), rows.row(i).begin(),
        [factor](float x, float centre) { return (x - centre) * factor; });
  });
  return rows;
}

Hessian::Hessian(const WeightedRows &input, int64_t width, Precision precision)
    : values(input.mean.columns(), width > 0 ? width : input.mean.columns()) {
  for (size_t sample = 0; sample < input.samples.size(); ++sample)
    addUpperBlockGrams(input[sample], values, precision);
  mirrorBlocks(values);
}

/// Writes `U = inverse(R)`, where `a = R * transpose(R)` and `R` is upper
/// triangular, and destroys `a`. By halves, all the work is matrix products.
static bool factorInverse(MatrixView a,
                          MatrixView u) { // NOLINT(misc-no-recursion)
  if (a.extent(0) == 1) {
    u[0, 0] = 1 / std::sqrt(a[0, 0]);
    return std::isnormal(u[0, 0]);
  }
  int64_t top = a.extent(0) / 2;
  int64_t bottom = a.extent(0) - top;
  MatrixView a11 = getBlock(a, 0, 0, top, top);
  MatrixView u11 = getBlock(u, 0, 0, top, top);
  MatrixView u22 = getBlock(u, top, top, bottom, bottom);
  if (!factorInverse(getBlock(a, top, top, bottom, bottom), u22))
    return false;
  const Matrix r12 = multiply(getBlock(a, 0, top, top, bottom), transpose(u22));
  multiply(view(r12), transpose(view(r12)), a11, -1, 1);
  if (!factorInverse(a11, u11))
    return false;
  multiply(u11, view(multiply(view(r12), u22)),
           getBlock(u, 0, top, top, bottom), -1);
  return true;
}

std::optional<DiagonalBlocks> Hessian::factorInverse(float damping,
                                                     float shrinkage) const {
  int64_t size = values.rows();
  int64_t width = values.columns();
  double meanDiagonal =
      llvm::sum_of(getDiagonal(values)) / static_cast<double>(size);
  DiagonalBlocks damped = values;
  for (int64_t i = 0; i < size; ++i)
    damped[i, i % width] += static_cast<float>(damping * meanDiagonal) +
                            shrinkage * values[i, i % width];
  DiagonalBlocks factor(size, width);
  for (int64_t first = 0; first < size; first += width)
    if (!::factorInverse(getDiagonalBlock(damped, first),
                         getDiagonalBlock(factor, first)))
      return std::nullopt;
  return factor;
}

void rptq::fitWeight(Matrix &weight, const WeightedRows &input,
                     const Hessian &hessian, const WeightedRows &target,
                     Precision precision) {
  // Heavy damping keeps the weight as it is in directions that the calibration
  // text says little about. Shrinkage would also hold back a sink's own
  // channel, and the bias would then spread the sink's error over all tokens.
  std::optional<DiagonalBlocks> factor =
      hessian.factorInverse(1 + 6 * hessian.getColumnsPerToken(input));
  if (!factor)
    return;

  // transpose(T - X * transpose(W)) * X. A whole Hessian saves a pass over X.
  int64_t blocks = llvm::divideCeilSigned(factor->rows(), factor->columns());
  Matrix gradient(weight.rows(), weight.columns());
  if (blocks == 1)
    multiply(view(weight), view(hessian.get()), view(gradient), -1);
  for (size_t sample = 0; sample < input.samples.size(); ++sample) {
    const Matrix rows = input[sample];
    Matrix wanted = target[sample];
    if (blocks > 1)
      multiply(view(rows), transpose(view(weight)), view(wanted), -1, 1,
               precision);
    multiply(transpose(view(wanted)), view(rows), view(gradient), 1, 1,
             precision);
  }

  // Each block would make up for the same error, so each takes its share.
  Matrix step = multiplyByBlocks(
      multiplyByBlocks(gradient, *factor, /*transposed=*/true, precision),
      *factor, /*transposed=*/false, precision);
  for (auto [value, change] : llvm::zip_equal(weight.flat(), step.flat()))
    value += change / static_cast<float>(blocks);
}
