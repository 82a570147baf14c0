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
  /// With none, the model writes its own. They do not include `start`.
  std::vector<Tokens> texts = {};
  /// What the tokenizer puts before every prompt. If that is not known, it is
  /// taken to be the config's `bos_token_id`.
  std::optional<Tokens> start = {};
  /// What the model continues when it writes, each with its `start`. Neighbours
  /// should differ in kind. With none, it continues random tokens.
  std::vector<Tokens> prompts = {};
  /// By default the recipe's, or fewer if memory is short.
  std::optional<int64_t> samples = {};
  uint64_t seed = 0;
  /// By default, it is named after its folder.
  Origin source = {};
  ProgressFn progress = {};
  /// Hears the estimate, that a run is resumed, the notes and the check.
  std::function<void(const char *line)> notify = {};
};

/// Imports, calibrates, quantizes, checks the result and writes it. Bad input
/// is refused before the long work starts. A run that is stopped or killed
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
