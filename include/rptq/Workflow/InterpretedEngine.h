//===- InterpretedEngine.h - The interpreter, behind the C API ------------===//

#ifndef RPTQ_WORKFLOW_INTERPRETEDENGINE_H
#define RPTQ_WORKFLOW_INTERPRETEDENGINE_H

#include "rptq/Model/Model.h"
#include "rptq/Runtime/Handles.h"

namespace mlir::rptq {

/// Opens `model` for use as a compiled one. Given the `context` that the model
/// lives in, it keeps that too.
Expected<rptq_runtime::Handle<rptq_model>>
openInterpreted(Model model, std::shared_ptr<MLIRContext> context = nullptr);

} // namespace mlir::rptq

#endif // RPTQ_WORKFLOW_INTERPRETEDENGINE_H
