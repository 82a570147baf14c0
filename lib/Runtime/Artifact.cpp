//===- Artifact.cpp - A compiled folder, loaded ---------------------------===//

#include "Artifact.h"

#include "rptq/Runtime/Errors.h"
#include "rptq/Runtime/ManifestJson.h"

#include <cstring>
#include <random>

using namespace rptq_runtime;
namespace fs = std::filesystem;

static std::ifstream openFile(const fs::path &path) {
  // A folder opens as a file, and only fails when read.
  if (std::error_code code; fs::is_directory(path, code))
    fail("cannot read {}: it is a folder", path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file)
    fail("cannot read {}: {}", path.string(), std::strerror(errno));
  return file;
}

Manifest rptq_runtime::readManifest(const fs::path &folder) {
  fs::path path = folder / "manifest.json";
  Manifest manifest;
  try {
    nlohmann::json json = nlohmann::json::parse(openFile(path));
    if (json.at("format") != kCompiledFormat)
      fail("{} is not a compiled model", folder.string());
    if (int version = json.at("version");
        version < 1 || version > kCompiledVersion)
      fail("{} has format version {}, but this rptq reads 1 to {}",
           folder.string(), version, kCompiledVersion);
    json.get_to(manifest);
    for (const std::string &name : manifest.code) {
      if (name.find('/') != std::string::npos)
        fail("{} names a file outside its folder: {}", path.string(), name);
      // A missing file would otherwise be reported as a wrong checksum.
      openFile(folder / name);
    }
    openFile(folder / kTablesFile);
    if (json.at("checksum") != getChecksum(json, folder))
      fail("{} is damaged: its manifest, tables or code have changed; compile "
           "it again",
           folder.string());
  } catch (const nlohmann::json::exception &error) {
    fail("{} is malformed: {}", path.string(), error.what());
  }
  return manifest;
}

ConstantReader::ConstantReader(const fs::path &folder, const Manifest &manifest,
                               Space space)
    : size(space == Space::Tables ? manifest.tableBytes : manifest.weightBytes),
      path(folder / (space == Space::Tables ? kTablesFile : kWeightsFile)) {
  if (space == Space::Weights && !manifest.hasWeights) {
    // With these in every upper byte, each f32 and bfloat16 is small and
    // finite.
    constexpr uint64_t kKept = 0x03FF03FF03FF03FF;
    constexpr uint64_t kSet = 0x3800380038003800;
    std::mt19937_64 random(size);
    noise.resize(size_t{1} << 17);
    std::ranges::generate(noise, [&] { return (random() & kKept) | kSet; });
    return;
  }
  file = openFile(path);
  if (auto actual = static_cast<int64_t>(fs::file_size(path)); actual != size)
    fail("{} has {} bytes, but should have {}", path.string(), actual, size);
}

void ConstantReader::read(std::span<char> to) {
  if (noise.empty()) {
    if (!file.read(to.data(), std::ssize(to)))
      fail("cannot read {}: {}", path.string(), std::strerror(errno));
    return;
  }
  size_t period = std::span(noise).size_bytes();
  for (size_t done = 0; done < to.size(); done += period)
    std::memcpy(&to[done], noise.data(), std::min(period, to.size() - done));
}
