//===- Calibration.h - The text that a model is calibrated on -------------===//

#ifndef RPTQ_QUANTIZE_CALIBRATION_H
#define RPTQ_QUANTIZE_CALIBRATION_H

#include "rptq/Dialect/RPTQ/IR/ModelSignature.h"
#include "rptq/Support/Error.h"

namespace mlir::rptq {

using Tokens = std::vector<int32_t>;

/// 1,024 tokens, or the model's context if that is shorter.
int64_t getSampleLength(const ModelSignature &model);

/// Held-out samples are many and short, so that they vary in kind.
inline constexpr int64_t kHeldOutSamples = 8;
inline int64_t getHeldOutLength(const ModelSignature &model) {
  return std::min<int64_t>(model.contextLength, 256);
}

struct Samples {
  /// What the steps of a recipe learn from.
  std::vector<Tokens> calibration;
  /// What the result is judged on. No fit sees these.
  std::vector<Tokens> heldOut;
};

/// Whether calibration sample `index` starts in the middle of a text, as the
/// windows of an evaluation do. The others start as a prompt does.
inline bool startsMidText(size_t index) { return index % 8 == 7; }

/// Draws `count` samples that do not overlap, in equal parts from each text as
/// far as its length allows. `start` is what a prompt begins with, such as BOS.
Expected<std::vector<Tokens>> drawSamples(const ModelSignature &model,
                                          ArrayRef<Tokens> texts,
                                          const Tokens &start, int64_t count,
                                          uint64_t seed);

} // namespace mlir::rptq

#endif // RPTQ_QUANTIZE_CALIBRATION_H
