//===- Artifact.h - A compiled folder, loaded -----------------------------===//

#ifndef RPTQ_LIB_RUNTIME_ARTIFACT_H
#define RPTQ_LIB_RUNTIME_ARTIFACT_H

#include "rptq/Runtime/Manifest.h"
#include "rptq/Runtime/StoredFiles.h"

#include <filesystem>
#include <fstream>
#include <span>

namespace rptq_runtime {

std::string readWholeFile(const std::filesystem::path &path);

Manifest readManifest(const std::filesystem::path &folder);

/// Reads the tables or the weights of a compiled model from start to end. A
/// model with no weights gets random ones.
class ConstantReader {
public:
  ConstantReader(const std::filesystem::path &folder, const Manifest &manifest,
                 Space space);

  /// Fails at the end of weights that are damaged.
  void read(std::span<char> to);

  const int64_t size;

private:
  std::filesystem::path path;
  std::ifstream file;
  std::vector<uint64_t> noise;
  std::string expected;
  Checksum checksum;
};

} // namespace rptq_runtime

#endif // RPTQ_LIB_RUNTIME_ARTIFACT_H
