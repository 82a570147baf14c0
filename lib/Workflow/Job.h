//===- Job.h - A float model, and what is to be made of it ----------------===//

#ifndef RPTQ_LIB_WORKFLOW_JOB_H
#define RPTQ_LIB_WORKFLOW_JOB_H

#include "rptq/Quantize/Journal.h"
#include "rptq/Workflow/QuantizeCheckpoint.h"

namespace mlir::rptq {

struct Job {
  /// Imports `checkpoint`, which may be a config alone, and reads the options.
  static Expected<Job> get(const Path &checkpoint,
                           const QuantizeOptions &options,
                           MLIRContext *context);

  /// The model by the `rtn` recipe. Its weights stay on disk, in `parent`.
  Expected<Model> roundPlainly(const Scheme &widths,
                               const Journal &parent) const;

  void notify(const Twine &line) const {
    if (options.notify)
      options.notify(line.str().c_str());
  }

  /// With `start`, `prompts` and `source` filled in.
  QuantizeOptions options;
  Scheme scheme = {};
  Recipe recipe = {};
  Model model = {};
  ModelSignature signature = {};
};

} // namespace mlir::rptq

#endif // RPTQ_LIB_WORKFLOW_JOB_H
