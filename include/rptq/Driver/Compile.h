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
  /// For a GPU, that is PTX.
  Assembly,
  Cubin,
};

struct CompileOptions {
  std::string target = "host";
  Emit form = Emit::Folder;
  /// A folder without weights is small, and can only be timed.
  bool withWeights = true;
};

Error compile(Model model, const Path &output,
              const CompileOptions &options = {});

} // namespace mlir::rptq

#endif // RPTQ_DRIVER_COMPILE_H
