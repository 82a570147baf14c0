//===- Error.h - Errors as messages for the user --------------------------===//

#ifndef RPTQ_SUPPORT_ERROR_H
#define RPTQ_SUPPORT_ERROR_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir {
class MLIRContext;
} // namespace mlir

namespace mlir::rptq {

using llvm::Error;
using llvm::Expected;

template <typename... Args>
Error makeError(const char *format, Args &&...args) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Args>(args)...).str());
}

/// Runs `action` and, if it fails, returns the errors that it emitted, with
/// their locations and notes. Remarks go to standard error.
Error captureDiagnostics(MLIRContext *context,
                         function_ref<LogicalResult()> action);

} // namespace mlir::rptq

#endif // RPTQ_SUPPORT_ERROR_H
