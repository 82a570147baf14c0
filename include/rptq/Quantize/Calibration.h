//===- Calibration.h - The text that a model is calibrated on -------------===//

#ifndef RPTQ_QUANTIZE_CALIBRATION_H
#define RPTQ_QUANTIZE_CALIBRATION_H

#include "rptq/Dialect/RPTQ/IR/ModelSignature.h"
#include "rptq/Support/Error.h"

namespace mlir::rptq {

using Tokens = std::vector<int32_t>;

/// 1,024 tokens, or the model's context if that is shorter.
int64_t getSampleLength(const ModelSignature &model);

/// Draws `count` samples that do not overlap, in equal parts from each text as
/// far as its length allows.
Expected<std::vector<Tokens>> drawSamples(const ModelSignature &model,
                                          ArrayRef<Tokens> texts, int64_t count,
                                          uint64_t seed);

} // namespace mlir::rptq

#endif // RPTQ_QUANTIZE_CALIBRATION_H
