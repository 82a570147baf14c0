//===- Survey.cpp - Which errors the model's output feels -----------------===//

#include "Survey.h"

#include "Statistics.h"
#include "Stream.h"
#include "rptq/Interpreter/Gradient.h"
#include "rptq/Interpreter/MatrixProduct.h"
#include "rptq/Model/Weight.h"
#include "llvm/Support/Parallel.h"

#include <random>

using namespace mlir;
using namespace mlir::rptq;

std::string rptq::getFindingName(Operation *op, Finding finding) {
  return llvm::formatv("survey.{0}.{1}", getLayerName(op),
                       unsigned{llvm::to_underlying(finding)});
}

int64_t rptq::getFisherWidth(Operation *op) {
  if (AttentionOp attention = getFedAttention(op))
    return attention.getHeadSize();
  // Rounding takes time in proportion, and wider blocks need more samples.
  constexpr int64_t kWidest = 768;
  int64_t channels = getNumChannels(op->getResultTypes().front());
  return llvm::divideCeilSigned(channels,
                                llvm::divideCeilSigned(channels, kWidest));
}

/// Replaces logits by a random vector whose covariance is their Fisher
/// information. A drawn token's gradient has the same, with more variance.
static void drawLogitGradient(MutableArrayRef<float> logits, uint64_t seed) {
  float largest = getMaximum(logits);
  std::mt19937_64 random(seed);
  std::vector<float> signs(llvm::alignTo(logits.size(), 64));
  for (size_t first = 0; first < signs.size(); first += 64)
    for (uint64_t bits = random(), bit = 0; bit < 64; ++bit)
      signs[first + bit] = static_cast<float>(bits >> bit & 1) * 2 - 1;

  float sum = 0;
  float signedSum = 0;
#pragma omp simd reduction(+ : sum, signedSum)
  for (size_t j = 0; j < logits.size(); ++j) {
    // The root of a probability, up to a factor, and never denormal.
    logits[j] = std::exp(std::max(logits[j] - largest, -40.0F) / 2);
    sum += logits[j] * logits[j];
    signedSum += logits[j] * signs[j];
  }
  float norm = 1 / std::sqrt(sum);
  for (size_t j = 0; j < logits.size(); ++j)
    logits[j] *= (signs[j] - logits[j] * (signedSum / sum)) * norm;
}

static void addBlockGrams(const Matrix &rows, int64_t width,
                          DiagonalBlocks &sums) {
  if (sums.empty())
    sums = Matrix(rows.columns(), width);
  for (int64_t first = 0; first < rows.columns(); first += width) {
    int64_t size = std::min(width, rows.columns() - first);
    ConstBlock2D part = view(rows).block(0, first, rows.rows(), size);
    multiply(part.transposed(), part, view(sums).block(first, 0, size, size), 1,
             1);
  }
}

/// The rows whose Gram matrices are `Finding::Scatter`.
static Matrix weighHeads(const Matrix &values, const Matrix &gradient,
                         int64_t size) {
  int64_t heads = values.columns() / size;
  Matrix rows(values.rows(), heads * (size + 1), 1);
  for (int64_t i = 0; i < rows.rows(); ++i) {
    for (int64_t head = 0; head < heads; ++head) {
      float squares = 0;
      for (float slope : gradient.row(i).slice(head * size, size))
        squares += slope * slope;
      MutableArrayRef<float> to =
          rows.row(i).slice(head * (size + 1), size + 1);
      llvm::copy(values.row(i).slice(head * size, size), to.begin());
      for (float &value : to)
        value *= std::sqrt(squares);
    }
  }
  return rows;
}

namespace {
/// Takes samples through one block, one at a time.
class BlockSurvey {
public:
  BlockSurvey(ArrayRef<Operation *> block, const TensorStore &store)
      : ops(llvm::filter_to_vector(block, [](Operation *op) {
          return !isWeight(op) && !isa<func::ReturnOp>(op);
        })) {
    for (Operation *op : ops)
      for (Value operand : op->getOperands())
        if (isWeight(operand.getDefiningOp()) && !live.contains(operand))
          live[operand] = Weight::read(operand, store).dequantize();
  }

  /// `input` is the residual stream, or null in the first block.
  Expected<Matrix> forward(const Tokens &sample, Value input, Matrix rows);
  /// Follows `forward`, and returns the gradient of `input`.
  Matrix backward(Matrix gradient, Value input);

  std::map<std::string, Matrix> findings;

private:
  void record(Operation *op, const Matrix &gradient);

  SmallVector<Operation *> ops;
  DenseMap<Value, Matrix> live;
};
} // namespace

Expected<Matrix> BlockSurvey::forward(const Tokens &sample, Value input,
                                      Matrix rows) {
  Block *body = ops.front()->getBlock();
  live[body->getArgument(0)] = toIndexColumn(sample);
  if (input)
    live[input] = std::move(rows);
  // The positions are all that later blocks take from the first.
  for (Operation *op : llvm::concat<Operation *const>(
           llvm::to_vector_of<Operation *>(body->getOps<PositionsOp>()), ops)) {
    Expected<Matrix> result = evaluateOnSample(
        op, [&](Value value) -> const Matrix & { return live.at(value); },
        std::ssize(sample));
    if (!result || (op == ops.back() && isHead(op)))
      return result;
    live[op->getResult(0)] = std::move(*result);
  }
  return live.at(ops.back()->getResult(0));
}

void BlockSurvey::record(Operation *op, const Matrix &gradient) {
  if (isHead(op))
    return;
  auto get = [&](Finding finding) -> Matrix & {
    return findings[getFindingName(op, finding)];
  };
  Value result = op->getResult(0);
  if (isa<LinearOp, RopeOp>(op))
    addBlockGrams(gradient, getFisherWidth(op), get(Finding::Fisher));

  auto attention = dyn_cast<AttentionOp>(*op->user_begin());
  if (attention && result != attention.getQuery())
    addBlockGrams(
        weighHeads(live.at(result), gradient, attention.getHeadSize()),
        attention.getHeadSize() + 1, get(Finding::Scatter));

  if (llvm::any_of(op->getUsers(), llvm::IsaPred<LinearOp>)) {
    ChannelMoments moments(live.at(result), gradient.columns());
    Matrix rows(2, gradient.columns());
    llvm::copy(moments.mean, rows.row(0).begin());
    llvm::copy(moments.variance, rows.row(1).begin());
    get(Finding::Moments).appendRows(rows);
  }
}

Matrix BlockSurvey::backward(Matrix gradient, Value input) {
  DenseMap<Value, Matrix> gradients;
  gradients[ops.back()->getResult(0)] = std::move(gradient);
  auto add = [&](Value value, Matrix part) {
    for (auto [sum, earlier] : llvm::zip(part.flat(), gradients[value].flat()))
      sum += earlier;
    gradients[value] = std::move(part);
  };
  for (Operation *op : llvm::reverse(ops)) {
    Matrix own = std::move(gradients[op->getResult(0)]);
    if (own.empty())
      continue;
    record(op, own);
    backpropagate(
        op, [&](Value value) -> const Matrix & { return live.at(value); }, own,
        add);
  }
  return input ? std::move(gradients[input]) : Matrix();
}

static std::string getSampleName(StringRef kind, size_t block, size_t sample) {
  return llvm::formatv("survey.{0}.{1}.{2}", kind, block, sample);
}

Error rptq::survey(const Blocks &blocks, const TensorStore &weights,
                   ArrayRef<Tokens> samples, Journal &journal,
                   const ProgressFn &listener) {
  // The steps go forward through all blocks but the last, which leaves each
  // one's input in the journal, and then backward through all.
  size_t turn = blocks.size() - 1;
  size_t steps = turn + blocks.size();
  size_t finished =
      journal.state.is_null() ? 0 : journal.state.value("surveyed", size_t{0});
  auto getWork = [&](size_t step) { return step < turn ? 1.0 : 3.0; };
  Progress progress(listener, "surveying",
                    llvm::sum_of(llvm::map_range(llvm::seq(steps), getWork)));

  for (size_t step : llvm::seq(steps)) {
    if (step < finished) {
      progress.skip(getWork(step));
      continue;
    }
    size_t block = step < turn ? step : 2 * turn - step;
    Value input = block == 0 ? Value() : blocks[block - 1].back()->getResult(0);
    BlockSurvey own(blocks[block], weights);
    TensorStore results;
    TensorStore working;
    for (auto [index, sample] : llvm::enumerate(samples)) {
      Expected<Matrix> rows = own.forward(
          sample, input,
          input ? journal.results.at(getSampleName("input", block, index))
                      .loadFloats()
                : Matrix());
      if (!rows)
        return rows.takeError();

      if (step < turn) {
        results[getSampleName("input", block + 1, index)] =
            LazyTensor::of(std::move(*rows));
      } else {
        if (step == turn)
          llvm::parallelFor(0, rows->rows(),
                            [&, first = index * sample.size()](int64_t i) {
                              drawLogitGradient(rows->row(i), first + i);
                            });
        else
          *rows =
              journal.working.at(getSampleName("gradient", block + 1, index))
                  .loadFloats();
        if (Matrix gradient = own.backward(std::move(*rows), input); input)
          working[getSampleName("gradient", block, index)] =
              LazyTensor::of(std::move(gradient));
      }
      if (Error error = progress.advance(getWork(step) /
                                         static_cast<double>(samples.size())))
        return error;
    }
    for (auto &[name, sums] : own.findings)
      results[name] = LazyTensor::of(std::move(sums));
    if (Error error =
            journal.commit(results, working, {{"surveyed", step + 1}}))
      return error;
  }
  return Error::success();
}
