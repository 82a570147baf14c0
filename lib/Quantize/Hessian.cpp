//===- Hessian.cpp - A layer's input, to second order ---------------------===//

#include "Hessian.h"

#include "rptq/Interpreter/MatrixProduct.h"

#include <cmath>

using namespace mlir;
using namespace mlir::rptq;

WeightedRows::WeightedRows(ArrayRef<Matrix> samples, const Matrix &factors,
                           bool centre)
    : samples(samples), factors(factors), mean(1, samples.front().columns()) {
  if (!centre)
    return;
  std::vector<double> sums(mean.columns());
  double total = 0;
  for (auto [index, sample] : llvm::enumerate(samples)) {
    for (int64_t i = 0; i < sample.rows(); ++i) {
      double share = factors.empty() ? 1 : std::pow(factors.row(index)[i], 2);
      total += share;
      for (int64_t j = 0; j < sample.columns(); ++j)
        sums[j] += share * sample(i, j);
    }
  }
  for (int64_t j = 0; j < mean.columns(); ++j)
    mean(0, j) = static_cast<float>(sums[j] / total);
}

Matrix WeightedRows::operator[](size_t sample) const {
  Matrix rows = samples[sample];
  for (int64_t i = 0; i < rows.rows(); ++i) {
    float factor = factors.empty() ? 1 : factors.row(sample)[i];
    for (int64_t j = 0; j < rows.columns(); ++j)
      rows(i, j) = (rows(i, j) - mean(0, j)) * factor;
  }
  return rows;
}

Hessian::Hessian(const WeightedRows &input)
    : values(input.mean.columns(), input.mean.columns()) {
  for (size_t sample = 0; sample < input.samples.size(); ++sample)
    addUpperGram(input[sample], values);
  for (int64_t i = 0; i < values.rows(); ++i)
    for (int64_t j = 0; j < i; ++j)
      values(i, j) = values(j, i);
}

/// Writes `U = inverse(R)`, where `a = R * transpose(R)` and `R` is upper
/// triangular, and destroys `a`. By halves, all the work is matrix products.
static bool factorInverse(Block2D a, Block2D u) { // NOLINT(misc-no-recursion)
  if (a.rows == 1) {
    u(0, 0) = 1 / std::sqrt(a(0, 0));
    return std::isnormal(u(0, 0));
  }
  int64_t top = a.rows / 2;
  int64_t bottom = a.rows - top;
  Block2D a11 = a.block(0, 0, top, top);
  Block2D u11 = u.block(0, 0, top, top);
  Block2D u22 = u.block(top, top, bottom, bottom);
  if (!factorInverse(a.block(top, top, bottom, bottom), u22))
    return false;
  const Matrix r12 = multiply(a.block(0, top, top, bottom), u22.transposed());
  multiply(view(r12), view(r12).transposed(), a11, -1, 1);
  if (!factorInverse(a11, u11))
    return false;
  multiply(u11, view(multiply(view(r12), u22)), u.block(0, top, top, bottom),
           -1);
  return true;
}

std::optional<Matrix> Hessian::factorInverse(float damping) const {
  int64_t size = values.rows();
  double meanDiagonal = 0;
  for (int64_t i = 0; i < size; ++i)
    meanDiagonal += values(i, i) / static_cast<double>(size);
  Matrix damped = values;
  for (int64_t i = 0; i < size; ++i)
    damped(i, i) += static_cast<float>(damping * meanDiagonal);
  Matrix factor(size, size);
  if (!::factorInverse(view(damped), view(factor)))
    return std::nullopt;
  return factor;
}

void rptq::fitWeight(Matrix &weight, const WeightedRows &input,
                     const Hessian &hessian, const WeightedRows &target) {
  // Heavy damping keeps the weight as it is in directions that the calibration
  // text says little about.
  std::optional<Matrix> factor = hessian.factorInverse(/*damping=*/1);
  if (!factor)
    return;

  // transpose(T - X * transpose(W)) * X, with no second pass over X.
  Matrix gradient(weight.rows(), weight.columns());
  multiply(view(weight), view(hessian.get()), view(gradient), -1);
  for (size_t sample = 0; sample < input.samples.size(); ++sample)
    multiply(view(target[sample]).transposed(), view(input[sample]),
             view(gradient), 1, 1);
  multiply(view(multiply(view(gradient), view(*factor).transposed())),
           view(*factor), view(weight), 1, 1);
}
