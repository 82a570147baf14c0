//===- Estimate.cpp - What quantizing will take ---------------------------===//

#include "rptq/Quantize/Estimate.h"

#include "Stream.h"
#include "Survey.h"
#include "rptq/Interpreter/MatrixProduct.h"

#include <chrono>

using namespace mlir;
using namespace mlir::rptq;

static double getWidth(Value value) {
  return isFloatRows(value.getType())
             ? static_cast<double>(getNumChannels(value.getType()))
             : 0;
}

namespace {
/// As in `Estimate`.
struct Flops {
  double exact = 0;
  double rough = 0;
};
} // namespace

/// Of evaluating `op` on one token of a sample of `length`.
static Flops countEvaluation(Operation *op, int64_t length) {
  // A pass over an activation in memory takes as long as this for each number.
  constexpr double kPassFlops = 200;
  double width = getWidth(op->getResult(0));
  Flops flops = {kPassFlops * width};
  if (auto linear = dyn_cast<LinearOp>(op))
    flops.rough = 2 * width * getWidth(linear.getInput());
  if (auto attention = dyn_cast<AttentionOp>(op))
    flops.exact += static_cast<double>(length) *
                   (2 * width + kPassFlops / 2 * attention.getHeads());
  return flops;
}

static double getHessianWidth(LinearOp op, const Recipe &recipe,
                              double tokens) {
  return static_cast<double>(recipe.getHessianWidth(
      getNumChannels(op.getInput().getType()), static_cast<int64_t>(tokens)));
}

/// Of choosing the codes of `op`, beyond evaluating it.
static Flops countRounding(LinearOp op, const Recipe &recipe, double tokens) {
  // Reading, rounding and packing one weight takes as long as this.
  constexpr double kWeightFlops = 3000;
  double n = getWidth(op);
  double k = getWidth(op.getInput());
  // The model is also rounded plainly, for the writer and for the check.
  Flops flops = {4 * kWeightFlops * n * k};
  if (!recipe.calibrates)
    return flops;
  // GPTQ, and the Hessian with its factor, which layers on one input share.
  double width = getHessianWidth(op, recipe, tokens);
  flops.exact += n * k * width;
  if (isLastUse(op.getInput(), op)) {
    flops.rough += tokens * k * width;
    flops.exact += (recipe.corrects ? 2 : 1) * 4 * k * width * width / 3;
  }
  // Fitting takes a product with the target, and a solve.
  if (recipe.corrects && !isHead(op)) {
    flops.rough += 2 * tokens * n * k + 4 * n * k * width;
    flops.exact += 2 * n * k * width;
  }
  return flops;
}

static double countStreams(const Recipe &recipe) {
  return recipe.corrects || recipe.smooths ? 2 : 1;
}

double rptq::countFlops(Operation *op, const Recipe &recipe, int64_t tokens) {
  auto linear = dyn_cast<LinearOp>(op);
  if (!linear)
    return 0;
  Flops flops = countRounding(linear, recipe, static_cast<double>(tokens));
  if (!isHead(op))
    flops.rough += countStreams(recipe) * static_cast<double>(tokens) *
                   countEvaluation(op, 0).rough;
  return flops.exact + flops.rough;
}

static double countParameters(const ModelSignature &model) {
  double parameters = 0;
  for (Operation &op : model.getOps())
    if (auto parameter = dyn_cast<ParameterOp>(op))
      parameters += static_cast<double>(parameter.getType().getNumElements());
  return parameters;
}

unsigned rptq::getWriterBits(const ModelSignature &model) {
  return countParameters(model) > 3e9 ? 4 : 8;
}

double rptq::countWriterBytes(const ModelSignature &model) {
  // Scales add under half a bit.
  return countParameters(model) * (getWriterBits(model) + 0.5) / 8;
}

/// The 8-bit keys and values of one token.
static int64_t countCacheBytes(const ModelSignature &model) {
  int64_t bytes = 0;
  for (Operation &op : model.getOps())
    if (auto attention = dyn_cast<AttentionOp>(op))
      bytes += 2 * getNumChannels(attention.getKey().getType());
  return bytes;
}

int64_t rptq::getWriterBatch(const ModelSignature &model, int64_t length,
                             int64_t available) {
  constexpr int64_t kMostCacheBytes = int64_t{2} << 30;
  constexpr int64_t kLargestBatch = 64;
  return std::clamp<int64_t>(std::min(kMostCacheBytes, available / 2) /
                                 (length * countCacheBytes(model)),
                             1, kLargestBatch);
}

static double measureFlopsPerSecond(Precision precision) {
  constexpr int64_t kSize = 768;
  const Matrix a(2 * kSize, kSize);
  Matrix product(a.rows(), a.rows());
  std::chrono::duration<double> took;
  // The first product also generates its code.
  for (int round = 0; round < 2; ++round) {
    auto start = std::chrono::steady_clock::now();
    multiply(view(a), transpose(view(a)), view(product), 1, 0, precision);
    took = std::chrono::steady_clock::now() - start;
  }
  return 8.0 * kSize * kSize * kSize / took.count();
}

double Estimate::measureSeconds() const {
  return exactFlops / measureFlopsPerSecond(Precision::Float32) +
         roughFlops / measureFlopsPerSecond(Precision::BFloat16);
}

static void addWork(Estimate &estimate, const ModelSignature &model,
                    const Scheme &scheme, const Recipe &recipe, double tokens,
                    bool writesSamples) {
  auto heldOut = static_cast<double>(kHeldOutSamples * getHeldOutLength(model));
  for (Operation &op : model.getOps()) {
    if (isWeight(&op))
      continue;
    Flops once = countEvaluation(&op, getSampleLength(model));
    // A survey goes forward twice, but for the head, and backward once.
    double surveyed =
        recipe.surveys ? (isHead(&op) ? 2 : 3) * (tokens + heldOut) : 0;
    double streamed = isHead(&op) ? 0 : countStreams(recipe) * tokens;
    // The check runs three models in float32. The writer's integer products
    // are about four times as fast.
    double checked = 3 * heldOut + (heldOut + (writesSamples ? tokens : 0)) / 4;
    Flops own = {streamed * once.exact, streamed * once.rough};
    estimate.exactFlops +=
        surveyed * once.exact + checked * (once.exact + once.rough);
    estimate.roughFlops += surveyed * once.rough;

    auto linear = dyn_cast<LinearOp>(op);
    if (linear) {
      Flops rounding = countRounding(linear, recipe, tokens);
      own = {own.exact + rounding.exact, own.rough + rounding.rough};
      if (recipe.surveys && !isHead(&op))
        estimate.roughFlops += 1.5 * tokens * getWidth(linear) *
                               static_cast<double>(getFisherWidth(&op));
    }
    estimate.exactFlops += own.exact;
    bool isRough =
        linear && recipe.usesBFloat16 && scheme.getBits(Role::Weights, &op) < 8;
    (isRough ? estimate.roughFlops : estimate.exactFlops) += own.rough;
  }
}

static void addSpace(Estimate &estimate, const ModelSignature &model,
                     const Scheme &scheme, const Recipe &recipe,
                     double tokens) {
  constexpr double kFloat = sizeof(float);
  auto heldOut = static_cast<double>(kHeldOutSamples * getHeldOutLength(model));
  double bytesPerChannel = kFloat * countStreams(recipe) * (tokens + heldOut);
  double liveChannels = 0;
  double residualChannels = 0;
  double outputBytes = 0;
  double surveyBytes = 0;
  for (Operation &op : model.getOps()) {
    Value result = op.getResult(0);
    if (isWeight(&op)) {
      auto type = cast<ShapedType>(result.getType());
      bool isTable = type.getDimSize(0) == model.vocabularySize;
      // Scales add at most two bits, even for the paper's small clusters.
      unsigned width = isTable
                           ? recipe.headBits
                           : scheme.getBits(Role::Weights, *op.user_begin());
      double bits = type.getRank() == 1 || width == kFloatBits ? 32 : width + 2;
      outputBytes += bits / 8 * static_cast<double>(type.getNumElements());
      continue;
    }
    double workspace = 0;
    if (auto linear = dyn_cast<LinearOp>(op)) {
      // Four matrices of the Hessian's size and half of one more, and four of
      // the weight's. The check has two models' logits.
      double k = getWidth(linear.getInput());
      workspace =
          kFloat *
          std::max(4.5 * k *
                           (recipe.calibrates
                                ? getHessianWidth(linear, recipe, tokens)
                                : 0) +
                       4 * k * getWidth(result),
                   (2 * heldOut + 2 * k) * getWidth(result));
      if (recipe.surveys && !isHead(&op))
        surveyBytes += kFloat * getWidth(result) *
                       static_cast<double>(getFisherWidth(&op));
    } else if (isa<AddOp>(op)) {
      residualChannels = getWidth(result);
      // Each block has two adds, and one input of two bytes a number.
      surveyBytes += recipe.surveys ? (tokens + heldOut) * residualChannels : 0;
    }
    liveChannels += isHead(&op) ? 0 : getWidth(result);
    for (Value operand : op.getOperands())
      liveChannels -=
          isLastUse(operand, &op) && !isa<LinearOp>(op) ? getWidth(operand) : 0;
    // A block that may be tried again keeps its input.
    double keptChannels = (recipe.undoesHarm ? 2 : 1) * residualChannels;
    estimate.memory =
        std::max(estimate.memory,
                 workspace + bytesPerChannel * (liveChannels + keptChannels));
    for (Value operand : op.getOperands())
      liveChannels -=
          isLastUse(operand, &op) && isa<LinearOp>(op) ? getWidth(operand) : 0;
  }
  // The journal holds the output too, its plainly rounded twin, and two copies
  // of the residual streams. Before all that come two forms of the writer.
  estimate.disk = std::max(3 * outputBytes + surveyBytes +
                               2 * bytesPerChannel * residualChannels,
                           2 * countWriterBytes(model));
}

Estimate Estimate::get(const ModelSignature &model, const Scheme &scheme,
                       const Recipe &recipe, int64_t samples,
                       bool writesSamples) {
  auto tokens = static_cast<double>(samples * getSampleLength(model));
  Estimate estimate;
  addWork(estimate, model, scheme, recipe, tokens, writesSamples);
  addSpace(estimate, model, scheme, recipe, tokens);
  return estimate;
}
