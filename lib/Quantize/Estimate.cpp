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

double rptq::countFlops(Operation *op, const Recipe &recipe, int64_t tokens) {
  auto linear = dyn_cast<LinearOp>(op);
  if (!linear)
    return 0;
  auto t = static_cast<double>(tokens);
  double n = getWidth(linear);
  double k = getWidth(linear.getInput());
  // The Hessian, its factor, and GPTQ.
  double flops = t * k * k + 4 * k * k * k / 3 + n * k * k;
  if (isHead(op))
    return flops;
  // The layer itself. Fitting adds the float one, a product with its target,
  // another factor and a solve.
  flops += 2 * t * n * k;
  return recipe.corrects
             ? flops + 4 * t * n * k + 4 * k * k * k / 3 + 6 * n * k * k
             : flops;
}

static double measureFlopsPerSecond() {
  constexpr int64_t kSize = 768;
  const Matrix a(2 * kSize, kSize);
  std::chrono::duration<double> took;
  // The first product also generates its code.
  for (int round = 0; round < 2; ++round) {
    auto start = std::chrono::steady_clock::now();
    multiply(view(a), view(a).transposed());
    took = std::chrono::steady_clock::now() - start;
  }
  return 8.0 * kSize * kSize * kSize / took.count();
}

Estimate Estimate::get(const ModelSignature &model, const Scheme &scheme,
                       const Recipe &recipe, int64_t tokens) {
  constexpr double kFloat = sizeof(float);
  double streams = recipe.corrects || recipe.smooths ? 2 : 1;
  // A survey runs the model forward twice and backward once.
  double surveyed = recipe.surveys
                        ? static_cast<double>(std::min(
                              tokens, kSurveySamples * getSampleLength(model)))
                        : 0;
  double bytesPerChannel = kFloat * streams * static_cast<double>(tokens);

  Estimate estimate;
  double liveChannels = 0;
  double residualChannels = 0;
  double outputBytes = 0;
  double surveyBytes = 0;
  double flops = 0;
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
      // the weight's.
      double k = getWidth(linear.getInput());
      workspace = kFloat * (4.5 * k * k + 4 * k * getWidth(result));
      auto fisherWidth =
          static_cast<double>(isHead(&op) ? 0 : getFisherWidth(&op));
      flops += 2 * surveyed * getWidth(result) * (3 * k + fisherWidth);
      surveyBytes +=
          recipe.surveys ? kFloat * getWidth(result) * fisherWidth : 0;
    } else if (isa<AddOp>(op)) {
      residualChannels = getWidth(result);
      // Each block has two adds and one input.
      surveyBytes += kFloat * surveyed * residualChannels / 2;
    }
    liveChannels += isHead(&op) ? 0 : getWidth(result);
    for (Value operand : op.getOperands())
      liveChannels -=
          isLastUse(operand, &op) && !isa<LinearOp>(op) ? getWidth(operand) : 0;
    estimate.memory = std::max(
        estimate.memory,
        workspace + bytesPerChannel * (liveChannels + residualChannels));
    for (Value operand : op.getOperands())
      liveChannels -=
          isLastUse(operand, &op) && isa<LinearOp>(op) ? getWidth(operand) : 0;
    flops += countFlops(&op, recipe, tokens);
  }
  // The journal holds the output too, and two copies of the residual streams.
  estimate.disk =
      2 * outputBytes + surveyBytes + 2 * bytesPerChannel * residualChannels;
  // Matrix products are about four fifths of the time.
  estimate.seconds = 1.25 * flops / measureFlopsPerSecond();
  return estimate;
}
