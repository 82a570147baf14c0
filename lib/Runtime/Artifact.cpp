//===- Artifact.cpp - A compiled folder, loaded ---------------------------===//

#include "Artifact.h"

#include "rptq/Runtime/Errors.h"
#include "rptq/Runtime/ManifestJson.h"

#include <cstring>
#include <random>
#include <sstream>

using namespace rptq_runtime;
namespace fs = std::filesystem;

/// A piece that has been read is still in the cache when its checksum is taken.
static constexpr size_t kReadBytes = 256 << 10;

static std::ifstream openFile(const fs::path &path) {
  // A folder opens as a file, and only fails when read.
  if (std::error_code code; fs::is_directory(path, code))
    fail("cannot read {}: it is a folder", path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file)
    fail("cannot read {}: {}", path.string(), std::strerror(errno));
  std::array<char, 64> start = {};
  file.read(start.data(), start.size());
  if (isLFSPointer({start.data(), start.size()}))
    fail("{} {}", path.string(), kLFSComplaint);
  file.clear();
  file.seekg(0);
  return file;
}

std::string rptq_runtime::readWholeFile(const fs::path &path) {
  std::ostringstream bytes;
  bytes << openFile(path).rdbuf();
  return std::move(bytes).str();
}

Manifest rptq_runtime::readManifest(const fs::path &folder) {
  fs::path path = folder / "manifest.json";
  Manifest manifest;
  try {
    nlohmann::json json = parseShallowJson(readWholeFile(path));
    if (json.at("format") != kCompiledFormat)
      fail("{} is not a compiled model", folder.string());
    if (int version = json.at("version");
        version < 1 || version > kCompiledVersion)
      fail("{} has format version {}, but this rptq reads 1 to {}",
           folder.string(), version, kCompiledVersion);
    if (json.at("pageTokens") != kPageTokens ||
        json.at("stepRows") != kMaxStepRows)
      fail("{} has pages of {} tokens and steps of {} rows, but this rptq has "
           "{} and {}",
           folder.string(), json.at("pageTokens").dump(),
           json.at("stepRows").dump(), kPageTokens, kMaxStepRows);
    nlohmann::json migrated = json;
    if (json.at("version") == 1)
      migrated["weightChecksum"] = "";
    migrated.get_to(manifest);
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
      path(folder / (space == Space::Tables ? kTablesFile : kWeightsFile)),
      expected(space == Space::Weights ? manifest.weightChecksum : "") {
  if (space == Space::Weights && !manifest.hasWeights) {
    // With these in every upper byte, each f32 and bfloat16 is small and
    // finite.
    constexpr uint64_t kKept = 0x03FF03FF03FF03FF;
    constexpr uint64_t kSet = 0x3800380038003800;
    std::mt19937_64 random(size);
    noise.resize(kReadBytes / sizeof(uint64_t));
    std::ranges::generate(noise, [&] { return (random() & kKept) | kSet; });
    return;
  }
  file = openFile(path);
  if (auto actual = static_cast<int64_t>(fs::file_size(path)); actual != size)
    fail("{} has {} bytes, but should have {}", path.string(), actual, size);
}

void ConstantReader::read(std::span<char> to) {
  for (size_t done = 0; done < to.size(); done += kReadBytes) {
    std::span piece = to.subspan(done, std::min(kReadBytes, to.size() - done));
    if (!noise.empty())
      std::memcpy(piece.data(), noise.data(), piece.size());
    else if (!file.read(piece.data(), std::ssize(piece)))
      fail("cannot read {}: {}", path.string(), std::strerror(errno));
    else if (!expected.empty())
      checksum.add(piece);
  }
  if (!expected.empty() && file.tellg() == size && checksum.get() != expected)
    fail(
        "{} is damaged: it has changed since it was compiled; compile it again",
        path.string());
}
