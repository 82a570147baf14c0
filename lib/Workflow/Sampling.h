//===- Sampling.h - The samples of a job ----------------------------------===//

#ifndef RPTQ_LIB_WORKFLOW_SAMPLING_H
#define RPTQ_LIB_WORKFLOW_SAMPLING_H

#include "Job.h"

namespace mlir::rptq {

/// The samples that come from the job's texts. That is the `count` to calibrate
/// on, if there are texts, and the held-out ones too if the model is too large
/// to write here. Fails if the model would have to write and cannot.
Expected<Samples> drawFromTexts(const Job &job, int64_t count);

/// Has the model write the samples that are missing, and keeps them in
/// `journal` for a run that resumes.
Error writeMissingSamples(const Job &job, int64_t count, Samples &samples,
                          Journal &journal);

} // namespace mlir::rptq

#endif // RPTQ_LIB_WORKFLOW_SAMPLING_H
