//===- Findings.cpp - What a survey says of a tensor ----------------------===//

#include "Findings.h"

using namespace mlir;
using namespace mlir::rptq;

Moments::Moments(Operation *op, Finding finding, const TensorStore &findings) {
  const Matrix rows = loadFinding(findings, op, finding);
  mean = variance = Figures(rows.columns());
  double total = 0;
  for (int64_t i = 0; i < rows.rows(); i += 3)
    total += rows[i + 2, 0];
  for (int64_t j = 0; j < rows.columns(); ++j) {
    for (int64_t i = 0; i < rows.rows(); i += 3)
      mean[j] += rows[i + 2, j] / total * rows[i, j];
    for (int64_t i = 0; i < rows.rows(); i += 3)
      variance[j] += rows[i + 2, j] / total *
                     (rows[i + 1, j] + std::pow(rows[i, j] - mean[j], 2));
  }
}

Figures rptq::getColumnSizes(LinearOp op, const TensorStore &weights) {
  Matrix weight = weights.at(getParameterName(op.getWeight())).loadFloats();
  Figures felt = isHead(op)
                     ? Figures(weight.rows(), 1)
                     : getDiagonal(loadFinding(weights, op, Finding::Fisher));
  Figures sizes(weight.columns());
  for (int64_t i = 0; i < weight.rows(); ++i)
    for (int64_t j = 0; j < weight.columns(); ++j)
      sizes[j] += felt[i] * weight[i, j] * weight[i, j];
  return sizes;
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
