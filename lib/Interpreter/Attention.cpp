//===- Attention.cpp - The meaning of rptq.attention ----------------------===//

#include "Attention.h"

#include "rptq/Interpreter/MatrixProduct.h"
#include "rptq/Support/WideVectors.h"
#include "llvm/Support/Parallel.h"

using namespace mlir;
using namespace mlir::rptq;

/// Queries are taken in bands, so that keys past a band are never multiplied.
static constexpr int64_t kQueryBand = 128;

RPTQ_WIDEST_VECTORS static void softmax(MutableArrayRef<float> scores) {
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

RPTQ_WIDEST_VECTORS static void
roundProbabilities(MutableArrayRef<float> probabilities,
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

/// `g` of the op's description, up to a factor, which does not matter. In a
/// dynamic or fitted cluster, the largest code is always used.
static std::vector<float> getValueGains(QuantizedType type,
                                        ConstMatrixView values) {
  if (type.isStatic())
    return std::vector<float>(values.extent(0), 1);
  std::vector<float> gains(values.extent(0));
  for (int64_t i = 0; i < values.extent(0); ++i)
    gains[i] = std::max(getMagnitude(ArrayRef(&values[i, 0], values.extent(1))),
                        QuantizedType::kMinRange);
  return gains;
}

/// Passes `use` the probabilities of each band of queries, with a column for
/// each key that its last query sees.
static void forEachBand(AttentionOp op, ConstMatrixView queries,
                        ConstMatrixView keys,
                        function_ref<void(int64_t first, Matrix &)> use) {
  int64_t size = queries.extent(1);
  for (int64_t first = 0; first < queries.extent(0); first += kQueryBand) {
    int64_t rows = std::min(kQueryBand, queries.extent(0) - first);
    int64_t position = keys.extent(0) - queries.extent(0) + first;
    Matrix scores(rows, position + rows);
    multiply(getBlock(queries, first, 0, rows, size),
             transpose(getBlock(keys, 0, 0, scores.columns(), size)),
             view(scores), op.getScale().convertToFloat());
    for (int64_t i = 0; i < rows; ++i) {
      softmax(scores.row(i).take_front(position + i + 1));
      llvm::fill(scores.row(i).drop_front(position + i + 1), 0);
    }
    use(first, scores);
  }
}

static auto getHead(AttentionOp op, auto &rows, int64_t head) {
  return getBlock(view(rows), 0, head * op.getHeadSize(), rows.rows(),
                  op.getHeadSize());
}

static auto getRows(auto block, int64_t first, int64_t count) {
  return getBlock(block, first, 0, count, block.extent(1));
}

Matrix rptq::attend(AttentionOp op, const Matrix &queries,
                    const SequenceHistory::KeysAndValues &history) {
  Matrix result(queries.rows(), queries.columns());
  llvm::parallelFor(0, op.getHeads(), [&](int64_t head) {
    ConstMatrixView keys = getHead(op, history.keys, head / op.getGroupSize());
    ConstMatrixView values =
        getHead(op, history.values, head / op.getGroupSize());
    std::vector<float> gains;
    if (getQuantization(op.getQuery().getType()))
      gains = getValueGains(getQuantization(op.getValue().getType()), values);
    forEachBand(op, getHead(op, queries, head), keys,
                [&](int64_t first, Matrix &p) {
                  for (int64_t i = 0; i < p.rows() && !gains.empty(); ++i)
                    roundProbabilities(p.row(i).drop_back(p.rows() - 1 - i),
                                       ArrayRef(gains));
                  multiply(view(p), getRows(values, 0, p.columns()),
                           getRows(getHead(op, result, head), first, p.rows()));
                });
  });
  return result;
}

/// Turns the gradient of softmax's result into that of its input.
RPTQ_WIDEST_VECTORS static void
backpropagateSoftmax(ArrayRef<float> probabilities,
                     MutableArrayRef<float> gradient) {
  float mean = 0;
#pragma omp simd reduction(+ : mean)
  for (size_t j = 0; j < gradient.size(); ++j)
    mean += probabilities[j] * gradient[j];
  // Below this, products are denormal and slow, and too small to matter.
  constexpr float kLeastProbability = 1e-12F;
  for (size_t j = 0; j < gradient.size(); ++j)
    gradient[j] =
        (probabilities[j] < kLeastProbability ? 0 : probabilities[j]) *
        (gradient[j] - mean);
}

std::array<Matrix, 3> rptq::backpropagateAttention(AttentionOp op,
                                                   const Matrix &queries,
                                                   const Matrix &keys,
                                                   const Matrix &values,
                                                   const Matrix &gradient) {
  Matrix toQueries(queries.rows(), queries.columns());
  Matrix toKeys(keys.rows(), keys.columns());
  Matrix toValues(values.rows(), values.columns());
  float scale = op.getScale().convertToFloat();
  auto addHead = [&](int64_t head, int64_t shared) {
    ConstMatrixView q = getHead(op, queries, head);
    ConstMatrixView k = getHead(op, keys, shared);
    forEachBand(op, q, k, [&](int64_t first, Matrix &p) {
      auto band = [&](auto block) { return getRows(block, first, p.rows()); };
      auto seen = [&](auto block) { return getRows(block, 0, p.columns()); };
      ConstMatrixView g = band(getHead(op, gradient, head));
      Matrix toScores =
          multiply(g, transpose(seen(getHead(op, values, shared))));
      for (int64_t i = 0; i < p.rows(); ++i)
        backpropagateSoftmax(p.row(i), toScores.row(i));
      multiply(transpose(view(p)), g, seen(getHead(op, toValues, shared)), 1,
               1);
      multiply(view(toScores), seen(k), band(getHead(op, toQueries, head)),
               scale);
      multiply(transpose(view(toScores)), band(q),
               seen(getHead(op, toKeys, shared)), scale, 1);
    });
  };
  llvm::parallelFor(0, keys.columns() / op.getHeadSize(), [&](int64_t shared) {
    for (int64_t member : llvm::seq(op.getGroupSize()))
      addHead(shared * op.getGroupSize() + member, shared);
  });
  return {std::move(toQueries), std::move(toKeys), std::move(toValues)};
}
