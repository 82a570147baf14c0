//===- Tensors.h - The tensors of a model, for its manifest ---------------===//

#ifndef RPTQ_LIB_MODEL_TENSORS_H
#define RPTQ_LIB_MODEL_TENSORS_H

#include "rptq/Dialect/RPTQ/IR/ModelSignature.h"
#include "rptq/Support/Json.h"

namespace mlir::rptq {

/// "tensors" has each parameter, and each activation that a product reads.
/// "float16" has the bytes that the same model would take with two for each
/// number: of its weights, of a token in the cache, and of a row in a step.
Json describeTensors(const ModelSignature &model);

} // namespace mlir::rptq

#endif // RPTQ_LIB_MODEL_TENSORS_H
