//===- Import.h - Checkpoints to float IR ---------------------------------===//

#ifndef RPTQ_IMPORT_IMPORT_H
#define RPTQ_IMPORT_IMPORT_H

#include "rptq/Model/Model.h"

namespace mlir::rptq {

/// Whether `path` is a folder with the config of a model or of an adapter.
bool isCheckpoint(const Path &path);

/// Imports a Hugging Face checkpoint folder. Weights are read when they are
/// used. Given a config file instead, the model has shapes but no weights.
Expected<Model> importCheckpoint(const Path &path, MLIRContext *context);

} // namespace mlir::rptq

#endif // RPTQ_IMPORT_IMPORT_H
