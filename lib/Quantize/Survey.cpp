//===- Survey.cpp - Which errors the model's output feels -----------------===//

#include "Survey.h"

#include "Statistics.h"
#include "Stream.h"
#include "rptq/Interpreter/Gradient.h"
#include "rptq/Interpreter/MatrixProduct.h"
#include "rptq/Model/Weight.h"
#include "rptq/Support/WideVectors.h"
#include "llvm/Support/Parallel.h"

#include <random>

using namespace mlir;
using namespace mlir::rptq;

std::string rptq::getFindingName(Operation *op, Finding finding) {
  return llvm::formatv("survey.{0}.{1}", getLayerName(op),
                       unsigned{llvm::to_underlying(finding)});
}

Matrix rptq::loadFinding(const TensorStore &store, Operation *op,
                         Finding finding) {
  auto found = store.find(getFindingName(op, finding));
  return found == store.end() ? Matrix() : found->second.loadFloats();
}

int64_t rptq::getFisherWidth(Operation *op) {
  if (AttentionOp attention = getFedAttention(op))
    return attention.getHeadSize();
  // Rounding takes time in proportion, and wider blocks need more samples.
  constexpr int64_t kWidest = 768;
  return getBlockWidth(getNumChannels(op->getResultTypes().front()), kWidest);
}

/// A survey gives statistics, to which bfloat16 adds little noise.
static constexpr Precision kPrecision = Precision::BFloat16;

/// Replaces logits by a random vector whose covariance is their Fisher
/// information. A drawn token's gradient has the same, with more variance.
RPTQ_WIDEST_VECTORS static void drawLogitGradient(MutableArrayRef<float> logits,
                                                  uint64_t seed) {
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

static DiagonalBlocks getBlockGrams(const Matrix &rows, int64_t width,
                                    Precision precision) {
  DiagonalBlocks sums(rows.columns(), width);
  addUpperBlockGrams(rows, sums, precision);
  mirrorBlocks(sums);
  return sums;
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

/// The sum of the squares of each row, as one row. With `columnWeights`, each
/// square is multiplied by its column's.
static Matrix sumSquares(const Matrix &rows, const Matrix &columnWeights = {}) {
  const Matrix shares =
      columnWeights.empty() ? Matrix(1, rows.columns(), 1) : columnWeights;
  Matrix sums(1, rows.rows());
  llvm::parallelFor(0, rows.rows(), [&](int64_t i) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t j = 0; j < rows.columns(); ++j)
      sum += shares[0, j] * rows[i, j] * rows[i, j];
    sums[0, i] = sum;
  });
  return sums;
}

/// One sample's rows of `Finding::Moments`.
static Matrix getMomentRows(const Matrix &values, const Matrix &tokenWeights) {
  ChannelMoments moments(values, values.columns(), tokenWeights);
  Matrix rows(3, values.columns(), llvm::sum_of(tokenWeights.flat()));
  llvm::copy(moments.mean, rows.row(0).begin());
  llvm::copy(moments.variance, rows.row(1).begin());
  return rows;
}

static void accumulate(Matrix &sum, Matrix part) {
  std::ranges::transform(part.flat(), sum.flat(), part.flat().begin(),
                         std::plus());
  sum = std::move(part);
}

namespace {
/// One block's ops and weights, which all samples share.
struct LoadedBlock {
  LoadedBlock(ArrayRef<Operation *> block, const TensorStore &store);

  SmallVector<Operation *> ops;
  DenseMap<Value, Matrix> weights;
  /// Of each linear layer, the squared length of each row of its weight. A
  /// row's rounding errors are in proportion to its length.
  DenseMap<Operation *, Matrix> rowSizes;
};

using Findings = std::map<std::pair<Operation *, Finding>, Matrix>;

/// Takes one sample through one block.
class SampleSurvey {
public:
  /// `input` is the residual stream, or null in the first block.
  SampleSurvey(const LoadedBlock &block, Value input)
      : block(block), input(input) {}

  /// Evaluates `ops`, which are the first of the block's.
  Error forward(ArrayRef<Operation *> ops, const Tokens &sample, Matrix rows);
  /// Follows `forward` through the whole block.
  Matrix takeResult() {
    return std::move(live[block.ops.back()->getResult(0)]);
  }
  /// Follows `forward`, and returns the gradient of the input.
  Matrix backward(Matrix gradient, bool isHeldOut);

  Findings findings;

private:
  const Matrix &lookUp(Value value) const {
    return live.contains(value) ? live.at(value) : block.weights.at(value);
  }
  void recordResult(Operation *op, const Matrix &gradient);
  Matrix recordLayer(LinearOp op, const Matrix &gradient);
  void recordInput(Value value, Matrix sensitivities);

  const LoadedBlock &block;
  Value input;
  DenseMap<Value, Matrix> live;
};
} // namespace

LoadedBlock::LoadedBlock(ArrayRef<Operation *> block, const TensorStore &store)
    : ops(llvm::filter_to_vector(block, [](Operation *op) {
        return !isWeight(op) && !isa<func::ReturnOp>(op);
      })) {
  for (Operation *op : ops) {
    for (Value operand : op->getOperands())
      if (isWeight(operand.getDefiningOp()) && !weights.contains(operand))
        weights[operand] = Weight::read(operand, store).dequantize();
    if (auto linear = dyn_cast<LinearOp>(op))
      rowSizes[op] = sumSquares(weights.at(linear.getWeight()));
  }
}

Error SampleSurvey::forward(ArrayRef<Operation *> ops, const Tokens &sample,
                            Matrix rows) {
  Block *body = block.ops.front()->getBlock();
  live[body->getArgument(0)] = toIndexColumn(sample);
  if (input)
    live[input] = std::move(rows);
  // The positions are all that later blocks take from the first.
  for (Operation *op : llvm::concat<Operation *const>(
           llvm::to_vector_of<Operation *>(body->getOps<PositionsOp>()), ops)) {
    Expected<Matrix> result =
        evaluateOnSample(op, std::bind_front(&SampleSurvey::lookUp, this),
                         std::ssize(sample), kPrecision);
    if (!result)
      return result.takeError();
    live[op->getResult(0)] = std::move(*result);
  }
  return Error::success();
}

void SampleSurvey::recordResult(Operation *op, const Matrix &gradient) {
  if (isHead(op))
    return;
  Value result = op->getResult(0);
  // A head's basis comes from inverses and differences of these sums, which
  // need all of their bits.
  if (isa<LinearOp, RopeOp>(op))
    findings[{op, Finding::Fisher}] =
        getBlockGrams(gradient, getFisherWidth(op),
                      getFedAttention(op) ? Precision::Float32 : kPrecision);
  auto attention = dyn_cast<AttentionOp>(*op->user_begin());
  if (attention && result != attention.getQuery())
    findings[{op, Finding::Scatter}] = getBlockGrams(
        weighHeads(live.at(result), gradient, attention.getHeadSize()),
        attention.getHeadSize() + 1, Precision::Float32);
}

/// Returns each token's sensitivity: the KL divergence that rounding `op` adds
/// there, over the squared length of its input.
Matrix SampleSurvey::recordLayer(LinearOp op, const Matrix &gradient) {
  Matrix sensitivities = sumSquares(gradient, block.rowSizes.at(op));
  // None is zero, so that an input that nothing feels still has a mean.
  for (float &sensitivity : sensitivities.flat())
    sensitivity = std::clamp(sensitivity, 1e-20F, 1e20F);
  findings[{op, Finding::InputMoments}] =
      getMomentRows(live.at(op.getInput()), sensitivities);
  return sensitivities;
}

/// `sensitivities` are summed over the layers that read `value`.
void SampleSurvey::recordInput(Value value, Matrix sensitivities) {
  // A gradient is one random draw. Taken at its face, a few tokens would count
  // for most, and the fit would learn their chance features.
  constexpr float kTrust = 0.75F;
  Matrix weights = std::move(sensitivities);
  for (float &weight : weights.flat())
    weight = std::pow(weight, kTrust);
  findings[{value.getDefiningOp(), Finding::Moments}] =
      getMomentRows(live.at(value), weights);
  findings[{value.getDefiningOp(), Finding::TokenWeights}] = std::move(weights);
}

Matrix SampleSurvey::backward(Matrix gradient, bool isHeldOut) {
  if (isHeldOut)
    findings[{block.ops.back(), Finding::HeldOutGradients}] =
        sumSquares(gradient);

  DenseMap<Value, Matrix> gradients;
  DenseMap<Value, Matrix> sensitivities;
  gradients[block.ops.back()->getResult(0)] = std::move(gradient);
  for (Operation *op : llvm::reverse(block.ops)) {
    Matrix own = std::move(gradients[op->getResult(0)]);
    if (own.empty())
      continue;
    if (!isHeldOut)
      recordResult(op, own);
    if (auto linear = dyn_cast<LinearOp>(op); linear && !isHeldOut)
      accumulate(sensitivities[linear.getInput()], recordLayer(linear, own));
    backpropagate(
        op, std::bind_front(&SampleSurvey::lookUp, this), own,
        [&](Value value, Matrix part) {
          accumulate(gradients[value], std::move(part));
        },
        kPrecision);
  }
  for (auto &[value, tokens] : sensitivities)
    recordInput(value, std::move(tokens));
  return input ? std::move(gradients[input]) : Matrix();
}

/// Adds the findings of the next sample to those of the samples before it.
static void merge(Findings &all, Findings next) {
  for (auto &[key, rows] : next) {
    if (key.second == Finding::Fisher || key.second == Finding::Scatter)
      accumulate(all[key], std::move(rows));
    else
      all[key].appendRows(rows);
  }
}

/// Halves the disk that the input of every block takes.
static LazyTensor storeAsBFloat16(Matrix rows) {
  llvm::transform(rows.flat(), rows.flat().begin(), roundToBFloat16);
  LazyTensor tensor = LazyTensor::of(std::move(rows));
  tensor.dtype = "BF16";
  return tensor;
}

static std::string getSampleName(StringRef kind, size_t block, size_t sample) {
  return llvm::formatv("survey.{0}.{1}.{2}", kind, block, sample);
}

namespace {
/// One block, forward alone or forward and backward, for all samples.
struct SurveyStep {
  /// What a sample passes to the next step: the block's result, or the gradient
  /// of its input.
  Expected<Matrix> run(size_t sample, Findings &findings) const;

  const LoadedBlock &block;
  size_t index;
  Value input;
  bool goesBackward;
  const Samples &samples;
  const Journal &journal;
};
} // namespace

Expected<Matrix> SurveyStep::run(size_t sample, Findings &findings) const {
  size_t calibrated = samples.calibration.size();
  bool isHeldOut = sample >= calibrated;
  ArrayRef<Operation *> ops = block.ops;
  // No gradient depends on the results of a block's last layer and add.
  if (goesBackward && !isHead(ops.back()))
    ops = ops.drop_back(2);
  SampleSurvey survey(block, input);
  if (Error error = survey.forward(
          ops,
          isHeldOut ? samples.heldOut[sample - calibrated]
                    : samples.calibration[sample],
          input ? journal.results.at(getSampleName("input", index, sample))
                      .loadFloats()
                : Matrix()))
    return error;
  if (!goesBackward)
    return survey.takeResult();

  Matrix rows;
  if (isHead(block.ops.back())) {
    rows = survey.takeResult();
    size_t first = sample * samples.calibration.front().size();
    llvm::parallelFor(0, rows.rows(), [&](int64_t i) {
      drawLogitGradient(rows.row(i), first + i);
    });
  } else {
    rows = journal.working.at(getSampleName("gradient", index + 1, sample))
               .loadFloats();
  }
  Matrix gradient = survey.backward(std::move(rows), isHeldOut);
  findings = std::move(survey.findings);
  return gradient;
}

Error rptq::survey(const Blocks &blocks, const TensorStore &weights,
                   const Samples &samples, Journal &journal,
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
  size_t count = samples.calibration.size() + samples.heldOut.size();

  for (size_t step : llvm::seq(steps)) {
    if (step < finished) {
      progress.skip(getWork(step));
      continue;
    }
    size_t index = step < turn ? step : 2 * turn - step;
    Value input = index == 0 ? Value() : blocks[index - 1].back()->getResult(0);
    LoadedBlock block(blocks[index], weights);
    SurveyStep own = {block, index, input, step >= turn, samples, journal};
    // The logits of one sample are large already.
    size_t atOnce = step == turn ? 1 : countSamplesAtOnce(count);
    std::vector<Matrix> passed(count);
    Findings findings;
    for (size_t first = 0; first < count; first += atOnce) {
      size_t last = std::min(first + atOnce, count);
      std::vector<Findings> parts(last - first);
      if (Error error = workAtOnce(first, last, [&](size_t sample) {
            return own.run(sample, parts[sample - first])
                .moveInto(passed[sample]);
          }))
        return error;
      for (Findings &part : parts)
        merge(findings, std::move(part));
      if (Error error = progress.advance(getWork(step) *
                                         static_cast<double>(parts.size()) /
                                         static_cast<double>(count)))
        return error;
    }

    TensorStore results;
    TensorStore working;
    for (auto [sample, rows] : llvm::enumerate(passed)) {
      if (!own.goesBackward)
        results[getSampleName("input", index + 1, sample)] =
            storeAsBFloat16(std::move(rows));
      else if (input)
        working[getSampleName("gradient", index, sample)] =
            LazyTensor::of(std::move(rows));
    }
    for (auto &[key, sums] : findings)
      results[getFindingName(key.first, key.second)] =
          LazyTensor::of(std::move(sums));
    if (Error error =
            journal.commit(results, working, {{"surveyed", step + 1}}))
      return error;
  }
  return Error::success();
}
