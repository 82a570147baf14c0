//===- SelfCalibration.h - A model writes its own calibration text --------===//

#ifndef RPTQ_LIB_WORKFLOW_SELFCALIBRATION_H
#define RPTQ_LIB_WORKFLOW_SELFCALIBRATION_H

#include "rptq/Workflow/QuantizeCheckpoint.h"

namespace mlir::rptq {

/// Fails if the model is too large for `writeOwnSamples`.
Error checkWritesOwnSamples(const ModelSignature &signature);

/// Samples texts, each from a random first token, out of a plainly rounded
/// 8-bit copy of `model`, which is compiled inside `scratch`.
Expected<std::vector<Tokens>> writeOwnSamples(const Model &model,
                                              const ModelSignature &signature,
                                              const QuantizeOptions &options,
                                              const Path &scratch);

} // namespace mlir::rptq

#endif // RPTQ_LIB_WORKFLOW_SELFCALIBRATION_H
