//===- FuzzReaders.cpp - Fuzz whatever reads a model's files --------------===//
//
// $RPTQ_FUZZ_FILE names a file of a valid checkpoint, quantized folder,
// compiled folder or journal. Each input takes that file's place, and the
// folder is read.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Artifact.h"
#include "rptq/Import/Import.h"
#include "rptq/Quantize/Journal.h"

using namespace mlir;
using namespace mlir::rptq;

// NOLINTNEXTLINE: libFuzzer names this.
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  static const Path file = std::getenv("RPTQ_FUZZ_FILE");
  std::ofstream(file, std::ios::binary)
      .write(data, static_cast<std::streamsize>(size));
  Path folder = file.parent_path();

  if (folder.extension() == ".unfinished") {
    // A journal that is damaged is emptied, so each input gets a copy.
    static const std::string key = std::getenv("RPTQ_FUZZ_KEY");
    Path output = folder.parent_path() / "copy";
    std::filesystem::remove_all(Path(output) += folder.extension());
    std::filesystem::copy(folder, Path(output) += folder.extension(),
                          std::filesystem::copy_options::create_hard_links |
                              std::filesystem::copy_options::recursive);
    llvm::cantFail(Journal::open(output, key));
    return 0;
  }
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
