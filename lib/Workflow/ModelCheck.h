//===- ModelCheck.h - Judge a whole quantized model -----------------------===//

#ifndef RPTQ_LIB_WORKFLOW_MODELCHECK_H
#define RPTQ_LIB_WORKFLOW_MODELCHECK_H

#include "Job.h"

namespace mlir::rptq {

/// Measures `quantized`, and plain rounding of the same scheme, against the
/// float model on the `heldOut` samples. Returns it with its check recorded. A
/// recipe that undoes harm gets the plainly rounded model if that is better.
Expected<Model> checkModel(const Job &job, Model quantized,
                           ArrayRef<Tokens> heldOut, const Journal &scratch);

} // namespace mlir::rptq

#endif // RPTQ_LIB_WORKFLOW_MODELCHECK_H
