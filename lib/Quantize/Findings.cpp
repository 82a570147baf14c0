//===- Findings.cpp - What a survey says of a tensor ----------------------===//

#include "Findings.h"

using namespace mlir;
using namespace mlir::rptq;

Moments::Moments(Operation *op, const TensorStore &findings) {
  Matrix pairs = loadFinding(findings, op, Finding::Moments);
  mean = variance = Figures(pairs.columns());
  const Matrix tokens = loadFinding(findings, op, Finding::TokenWeights);
  double total = llvm::sum_of(tokens.flat(), 0.0);
  auto shares = llvm::map_to_vector(llvm::seq(tokens.rows()), [&](int64_t i) {
    return llvm::sum_of(tokens.row(i), 0.0) / total;
  });
  for (int64_t j = 0; j < pairs.columns(); ++j) {
    for (int64_t i = 0; i < pairs.rows(); i += 2)
      mean[j] += shares[i / 2] * pairs[i, j];
    for (int64_t i = 0; i < pairs.rows(); i += 2)
      variance[j] += shares[i / 2] *
                     (pairs[i + 1, j] + std::pow(pairs[i, j] - mean[j], 2));
  }
}

void rptq::addColumnSizes(LinearOp op, const TensorStore &weights,
                          Figures &sizes) {
  Matrix weight = weights.at(getParameterName(op.getWeight())).loadFloats();
  Figures felt = isHead(op)
                     ? Figures(weight.rows(), 1)
                     : getDiagonal(loadFinding(weights, op, Finding::Fisher));
  for (int64_t i = 0; i < weight.rows(); ++i)
    for (int64_t j = 0; j < weight.columns(); ++j)
      sizes[j] += felt[i] * weight[i, j] * weight[i, j];
}

HeadMoments::HeadMoments(Value value, const TensorStore &findings)
    : fisher(loadFinding(findings, value.getDefiningOp(), Finding::Fisher)),
      mean(fisher.rows()), spread(fisher) {
  Matrix scatter =
      loadFinding(findings, value.getDefiningOp(), Finding::Scatter);
  int64_t size = spread.columns();
  for (int64_t i = 0; i < spread.rows(); ++i) {
    ArrayRef<float> row = scatter.row(i + i / size);
    ArrayRef<float> sums = scatter.row((i / size + 1) * (size + 1) - 1);
    double share = sums.back() > 0 ? 1.0 / sums.back() : 0;
    mean[i] = share * row.back();
    for (int64_t j = 0; j < size; ++j)
      spread[i, j] = static_cast<float>(share * (row[j] - mean[i] * sums[j]));
  }
}
