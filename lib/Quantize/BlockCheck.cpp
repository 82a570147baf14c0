//===- BlockCheck.cpp - Undo what harms a block ---------------------------===//

#include "BlockCheck.h"

#include "Survey.h"

#include <numeric>

using namespace mlir;
using namespace mlir::rptq;

namespace {
/// The KL divergence that the errors in a block's result should add, in nats.
struct Harm {
  /// A mean can hide the ruin of one token, so the worst counts too. It is a
  /// noisy figure, and only a large excess means anything.
  bool exceeds(const Harm &other) const {
    constexpr double kWorstFactor = 4;
    // Less than this is the rounding of floats.
    constexpr double kNoise = 1e-7;
    return mean > other.mean + kNoise ||
           worstToken > kWorstFactor * other.worstToken + kNoise;
  }

  double mean = 0;
  double worstToken = 0;
};

/// A token's error `e` adds about `transpose(e) * G * e / 2`. The survey gives
/// the size of each token's `G`, and the shape of their sum.
class HarmMeter {
public:
  explicit HarmMeter(const BlockTask &task);

  Harm measure(const Frontier &after) const;

private:
  Value result;
  Matrix squaredGradients;
  DiagonalBlocks fisher;
};
} // namespace

HarmMeter::HarmMeter(const BlockTask &task)
    : result(task.ops.back()->getResult(0)),
      squaredGradients(loadFinding(task.weights, task.ops.back(),
                                   Finding::HeldOutGradients)),
      // The last layer's result is added to the block's, and has its gradient.
      fisher(loadFinding(
          task.weights,
          *llvm::find_if(llvm::reverse(task.ops), llvm::IsaPred<LinearOp>),
          Finding::Fisher)) {
  double trace = llvm::sum_of(getDiagonal(fisher));
  for (float &value : fisher.flat())
    value = trace > 0 ? static_cast<float>(value / trace) : 0;
}

Harm HarmMeter::measure(const Frontier &after) const {
  Harm harm;
  for (const auto &[sample, exact, rounded] : llvm::enumerate(
           after.exact.getHeldOut(result),
           after.rounded.getHeldOut(after.mapping.lookup(result)))) {
    Matrix errors = rounded;
    std::ranges::transform(errors.flat(), exact.flat(), errors.flat().begin(),
                           std::minus());
    Matrix felt = multiplyByBlocks(errors, fisher);
    for (int64_t i = 0; i < errors.rows(); ++i) {
      double own =
          std::inner_product(errors.row(i).begin(), errors.row(i).end(),
                             felt.row(i).begin(), 0.0) *
          squaredGradients.row(sample)[i] / 2;
      harm.mean += own / static_cast<double>(squaredGradients.flat().size());
      harm.worstToken = std::max(harm.worstToken, own);
    }
  }
  return harm;
}

Expected<QuantizedBlock>
rptq::quantizeWithoutHarm(const BlockTask &task, const Recipe &recipe,
                          const Frontier &frontier,
                          function_ref<Error(Operation *)> onDone) {
  // The progress is of one try, but any try may be stopped.
  auto onRedone = [&](Operation *) { return onDone(nullptr); };
  HarmMeter meter(task);
  Recipe plain = Recipe::getPlain();
  plain.usesBFloat16 = recipe.usesBFloat16;
  Expected<QuantizedBlock> baseline =
      quantizeBlock(task, plain,
                    {frontier.mapping, frontier.exact.keepHeldOut(),
                     frontier.rounded.keepHeldOut()},
                    onRedone);
  if (!baseline)
    return baseline;
  Harm plainHarm = meter.measure(baseline->frontier);

  // A try that is dropped frees its memory before the next.
  {
    Expected<QuantizedBlock> whole =
        quantizeBlock(task, recipe, frontier, onDone);
    if (!whole || !meter.measure(whole->frontier).exceeds(plainHarm))
      return whole;
  }

  StringRef name = getLayerName(task.ops.back()).rsplit('.').first;
  std::optional<QuantizedBlock> best;
  double least = HUGE_VAL;
  for (const auto &[step, lesser] : recipe.leaveOutEachStep()) {
    Expected<QuantizedBlock> block =
        quantizeBlock(task, lesser, frontier, onRedone);
    if (!block)
      return block;
    Harm harm = meter.measure(block->frontier);
    if (harm.exceeds(plainHarm) || harm.mean >= least)
      continue;
    least = harm.mean;
    best = std::move(*block);
    best->notes.push_back(
        (name + ": " + step + " did harm, so it was left out").str());
  }
  if (best)
    return std::move(*best);

  Expected<QuantizedBlock> block =
      quantizeBlock(task, plain, frontier, onRedone);
  if (block)
    block->notes.push_back(
        (name + ": calibration did harm, so weights were rounded to nearest")
            .str());
  return block;
}
