//===- Provenance.h - How a model was made, in its manifest ---------------===//

#ifndef RPTQ_LIB_MODEL_PROVENANCE_H
#define RPTQ_LIB_MODEL_PROVENANCE_H

#include "rptq/Model/Model.h"
#include "rptq/Support/Json.h"

namespace mlir::rptq {

Json describeProvenance(const Provenance &provenance);

/// Call this inside `readJson`, which turns a missing key into an error.
Provenance readProvenance(const Json &json);

} // namespace mlir::rptq

#endif // RPTQ_LIB_MODEL_PROVENANCE_H
