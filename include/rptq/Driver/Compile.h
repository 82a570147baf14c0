//===- Compile.h - A model to a compiled folder ---------------------------===//

#ifndef RPTQ_DRIVER_COMPILE_H
#define RPTQ_DRIVER_COMPILE_H

#include "rptq/Model/Model.h"

namespace mlir::rptq {

enum class Emit : uint8_t {
  /// The folder that the runtime opens. The others are one file of kernels, and
  /// need no weights.
  Folder,
  MLIR,
  LLVM,
  Assembly,
};

Error compile(Model model, StringRef target, const Path &output,
              Emit form = Emit::Folder);

} // namespace mlir::rptq

#endif // RPTQ_DRIVER_COMPILE_H
