//===- Attention.cpp - The meaning of rptq.attention ----------------------===//

#include "Attention.h"

#include "rptq/Interpreter/MatrixProduct.h"
#include "llvm/Support/Parallel.h"

using namespace mlir;
using namespace mlir::rptq;

/// Queries are taken in bands, so that keys past a band are never multiplied.
static constexpr int64_t kQueryBand = 128;

static void softmax(MutableArrayRef<float> scores) {
  float largest = getMaximum(scores);
  float sum = 0;
  // Below this, exp() is slow and the result is too small to matter.
  constexpr float kLeastExponent = -70;
#pragma omp simd reduction(+ : sum)
  for (float &score : scores) {
    score = std::exp(std::max(score - largest, kLeastExponent));
    sum += score;
  }
  for (float &score : scores)
    score /= sum;
}

static void roundProbabilities(MutableArrayRef<float> probabilities,
                               ArrayRef<float> gains) {
  constexpr size_t kBlock = AttentionOp::kBlockSize;
  for (size_t first = 0; first < probabilities.size(); first += kBlock) {
    MutableArrayRef<float> block =
        probabilities.drop_front(first).take_front(kBlock);
    const float *gain = &gains[first];
    for (size_t j = 0; j < block.size(); ++j)
      block[j] *= gain[j];
    float step = std::max(getMaximum(block) / AttentionOp::kMaxProbabilityCode,
                          std::numeric_limits<float>::min());
    for (size_t j = 0; j < block.size(); ++j)
      block[j] = std::nearbyint(block[j] / step) * step / gain[j];
  }
}

/// `g` of the op's description, up to a factor, which does not matter.
static std::vector<float> getValueGains(QuantizedType type,
                                        ConstBlock2D values) {
  if (type.isStatic())
    return std::vector<float>(values.rows, 1);
  std::vector<float> gains(values.rows);
  for (int64_t i = 0; i < values.rows; ++i)
    gains[i] = std::max(getMagnitude(ArrayRef(&values(i, 0), values.columns)),
                        QuantizedType::kMinRange);
  return gains;
}

static void attendInHead(AttentionOp op, ConstBlock2D queries,
                         ConstBlock2D keys, ConstBlock2D values,
                         Block2D result) {
  QuantizedType quantized = getQuantization(op.getValue().getType());
  std::vector<float> gains;
  if (quantized)
    gains = getValueGains(quantized, values);

  int64_t size = queries.columns;
  for (int64_t first = 0; first < queries.rows; first += kQueryBand) {
    int64_t rows = std::min(kQueryBand, queries.rows - first);
    int64_t position = keys.rows - queries.rows + first;
    int64_t visible = position + rows;
    Matrix scores(rows, visible);
    multiply(queries.block(first, 0, rows, size),
             keys.block(0, 0, visible, size).transposed(), view(scores),
             op.getScale().convertToFloat());
    for (int64_t i = 0; i < rows; ++i) {
      MutableArrayRef<float> row = scores.row(i).take_front(position + i + 1);
      softmax(row);
      if (quantized)
        roundProbabilities(row, gains);
      llvm::fill(scores.row(i).drop_front(row.size()), 0);
    }
    multiply(view(scores), values.block(0, 0, visible, size),
             result.block(first, 0, rows, size));
  }
}

Matrix rptq::attend(AttentionOp op, const Matrix &queries,
                    const SequenceHistory::KeysAndValues &history) {
  Matrix result(queries.rows(), queries.columns());
  int64_t size = op.getHeadSize();
  llvm::parallelFor(0, op.getHeads(), [&](int64_t head) {
    auto slice = [&](auto all, int64_t index) {
      return all.block(0, index * size, all.rows, size);
    };
    int64_t shared = head / op.getGroupSize();
    attendInHead(
        op, slice(view(queries), head), slice(view(history.keys), shared),
        slice(view(history.values), shared), slice(view(result), head));
  });
  return result;
}
