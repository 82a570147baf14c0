//===- Findings.cpp - What a survey says of a tensor ----------------------===//

#include "Findings.h"

using namespace mlir;
using namespace mlir::rptq;

static Matrix load(const TensorStore &store, Operation *op, Finding finding) {
  return store.at(getFindingName(op, finding)).loadFloats();
}

Figures rptq::getDiagonal(const DiagonalBlocks &blocks) {
  Figures diagonal(blocks.rows());
  for (int64_t i = 0; i < blocks.rows(); ++i)
    diagonal[i] = blocks(i, i % blocks.columns());
  return diagonal;
}

Moments::Moments(Operation *op, const TensorStore &findings) {
  Matrix pairs = load(findings, op, Finding::Moments);
  mean = variance = Figures(pairs.columns());
  double share = 2.0 / static_cast<double>(pairs.rows());
  for (int64_t j = 0; j < pairs.columns(); ++j) {
    for (int64_t i = 0; i < pairs.rows(); i += 2)
      mean[j] += share * pairs(i, j);
    for (int64_t i = 0; i < pairs.rows(); i += 2)
      variance[j] +=
          share * (pairs(i + 1, j) + std::pow(pairs(i, j) - mean[j], 2));
  }
}

void rptq::addColumnSizes(LinearOp op, const TensorStore &weights,
                          Figures &sizes) {
  Matrix weight = weights.at(getParameterName(op.getWeight())).loadFloats();
  Figures felt = getDiagonal(load(weights, op, Finding::Fisher));
  for (int64_t i = 0; i < weight.rows(); ++i)
    for (int64_t j = 0; j < weight.columns(); ++j)
      sizes[j] += felt[i] * weight(i, j) * weight(i, j);
}

HeadMoments::HeadMoments(Value value, const TensorStore &findings)
    : fisher(load(findings, value.getDefiningOp(), Finding::Fisher)),
      mean(fisher.rows()), spread(fisher) {
  Matrix scatter = load(findings, value.getDefiningOp(), Finding::Scatter);
  int64_t size = spread.columns();
  for (int64_t i = 0; i < spread.rows(); ++i) {
    ArrayRef<float> row = scatter.row(i + i / size);
    ArrayRef<float> sums = scatter.row((i / size + 1) * (size + 1) - 1);
    double share = sums.back() > 0 ? 1.0 / sums.back() : 0;
    mean[i] = share * row.back();
    for (int64_t j = 0; j < size; ++j)
      spread(i, j) = static_cast<float>(share * (row[j] - mean[i] * sums[j]));
  }
}
