//===- SelfCalibration.h - A model writes its own calibration text --------===//

#ifndef RPTQ_LIB_WORKFLOW_SELFCALIBRATION_H
#define RPTQ_LIB_WORKFLOW_SELFCALIBRATION_H

#include "rptq/Workflow/QuantizeCheckpoint.h"

namespace mlir::rptq {

/// Samples texts, each from a random first token, out of a plainly rounded and
/// compiled 8-bit copy of `model`.
Expected<std::vector<Tokens>> writeOwnSamples(const Model &model,
                                              const ModelSignature &signature,
                                              const QuantizeOptions &options);

} // namespace mlir::rptq

#endif // RPTQ_LIB_WORKFLOW_SELFCALIBRATION_H
