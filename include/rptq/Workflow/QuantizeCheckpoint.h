//===- QuantizeCheckpoint.h - A checkpoint to a folder --------------------===//

#ifndef RPTQ_WORKFLOW_QUANTIZECHECKPOINT_H
#define RPTQ_WORKFLOW_QUANTIZECHECKPOINT_H

#include "rptq/Model/Model.h"
#include "rptq/Quantize/Quantize.h"

namespace mlir::rptq {

struct QuantizeOptions {
  std::string scheme = "w4a8";
  std::string recipe = "best";
  /// As for `Recipe::get`.
  std::string clusters = {};
  std::string reorders = {};
  /// With none, the model writes its own.
  std::vector<Tokens> texts = {};
  int64_t samples = 32;
  uint64_t seed = 0;
  ProgressFn progress = {};
  /// Hears the estimate, and that a run is resumed.
  std::function<void(const char *line)> notify = {};
};

/// Imports, calibrates, quantizes and writes. Whatever can be checked is
/// checked before the long work starts. A run that is stopped or killed
/// resumes, when it is started again, from its last finished block.
Error quantizeCheckpoint(const Path &checkpoint, const Path &output,
                         const QuantizeOptions &options);

/// The IR that a checkpoint or config would be given, with made-up orders and
/// no weights. That is enough to size it, and to compile it for timing.
Expected<Model> quantizeShapes(const Path &config,
                               const QuantizeOptions &options,
                               MLIRContext *context);

} // namespace mlir::rptq

#endif // RPTQ_WORKFLOW_QUANTIZECHECKPOINT_H
