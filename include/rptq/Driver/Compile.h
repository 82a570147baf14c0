//===- Compile.h - A model to a compiled folder ---------------------------===//

#ifndef RPTQ_DRIVER_COMPILE_H
#define RPTQ_DRIVER_COMPILE_H

#include "mlir/Pass/PassManager.h"
#include "rptq/Model/Model.h"
#include "rptq/Support/Progress.h"

namespace mlir::rptq {

enum class Emit : uint8_t {
  /// The folder that the runtime opens. The others are one file, and
  /// need no weights.
  Folder,
  /// What `rptq-fuse` leaves.
  Fused,
  /// Kernels in the vector or gpu dialect, and then in the LLVM dialect.
  MLIR,
  Lowered,
  LLVM,
  /// For a GPU, that is PTX.
  Assembly,
  Cubin,
  /// The launches and sizes that the folder would have, as JSON.
  Manifest,
};

struct CompileOptions {
  std::string target = "host";
  Emit form = Emit::Folder;
  /// A folder without weights is small, and can only be timed.
  bool withWeights = true;
  /// Computes every product in floats, as `-rptq-dequantize-first` does.
  bool dequantizesFirst = false;
  /// Lets the `rptq` command and Python run the folder's code unasked.
  bool recordsTrust = true;
  ProgressFn progress = {};
};

/// Runs the passes that `build` adds, and returns their errors.
Error runPipeline(ModuleOp module, function_ref<void(OpPassManager &)> build);

Error compile(Model model, const Path &output,
              const CompileOptions &options = {});

} // namespace mlir::rptq

#endif // RPTQ_DRIVER_COMPILE_H
