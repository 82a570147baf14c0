//===- Readers.cpp - Fuzz whatever reads a model's files ------------------===//
//
// $RPTQ_FUZZ_FILE names a file of a valid checkpoint, quantized folder or
// compiled folder. Each input takes that file's place, and the folder is read.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Artifact.h"
#include "rptq/Import/Import.h"

using namespace mlir;
using namespace mlir::rptq;

// NOLINTBEGIN: the sanitizers name these.
/// LLVM's allocators poison memory in code that is inlined here, and unpoison
/// it in its libraries, which were built without that.
extern "C" const char *__asan_default_options() {
  return "allow_user_poisoning=0:detect_container_overflow=0";
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  // NOLINTEND
  static const Path file = std::getenv("RPTQ_FUZZ_FILE");
  std::ofstream(file, std::ios::binary)
      .write(data, static_cast<std::streamsize>(size));
  Path folder = file.parent_path();

  if (pathExists(folder / rptq_runtime::kTablesFile)) {
    try {
      rptq_runtime::readManifest(folder);
    } catch (const std::runtime_error &) {
      return 0;
    }
    return 0;
  }
  MLIRContext context(MLIRContext::Threading::DISABLED);
  Expected<Model> model = isCheckpoint(folder)
                              ? importCheckpoint(folder, &context)
                              : Model::read(folder, &context);
  llvm::consumeError(model ? model->verify().takeError() : model.takeError());
  return 0;
}
