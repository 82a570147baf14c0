//===- Artifact.h - A compiled folder, loaded -----------------------------===//

#ifndef RPTQ_LIB_RUNTIME_ARTIFACT_H
#define RPTQ_LIB_RUNTIME_ARTIFACT_H

#include "Memory.h"
#include "rptq/Runtime/Manifest.h"

#include <filesystem>
#include <memory>

namespace rptq_runtime {

/// Reads the manifest in `folder`, and checks that this CPU can run its code.
Manifest readManifest(const std::filesystem::path &folder);

/// The code and constants of a compiled model.
class Artifact {
public:
  Artifact(const std::filesystem::path &folder, const Manifest &manifest);

  char *getConstants() const { return constants.data(); }
  KernelFn *getKernel(const std::string &symbol) const;
  int64_t getScratchBytes() const;

private:
  void *lookUp(const char *symbol) const;

  std::unique_ptr<void, int (*)(void *)> library;
  Region constants;
};

} // namespace rptq_runtime

#endif // RPTQ_LIB_RUNTIME_ARTIFACT_H
