//===- Artifact.cpp - A compiled folder, loaded ---------------------------===//

#include "Artifact.h"

#include "rptq/Runtime/Engine.h"
#include "rptq/Runtime/ManifestJson.h"

#include <cstring>
#include <random>

using namespace rptq_runtime;
namespace fs = std::filesystem;

static std::ifstream openFile(const fs::path &path) {
  std::ifstream file(path, std::ios::binary);
  if (!file)
    fail("cannot read ", path.string(), ": ", std::strerror(errno));
  return file;
}

/// Whether every launch stays inside the memory that the manifest asks for.
static bool isConsistent(const Manifest &manifest) {
  auto isValid = [&](const Argument &argument) {
    // In the order of `Space`.
    std::array<int64_t, kSpaces> sizes = {manifest.tableBytes,
                                          manifest.weightBytes,
                                          manifest.activationBytes,
                                          1,
                                          1,
                                          1,
                                          1,
                                          1,
                                          manifest.pageBytes};
    auto space = static_cast<size_t>(argument.space);
    return space < kSpaces && argument.offset >= 0 &&
           argument.offset < sizes[space];
  };
  auto isRunnable = [&](const Launch &launch) {
    return !launch.variants.empty() &&
           launch.variants.back().mostRows == kMaxStepRows &&
           std::ranges::all_of(launch.arguments, isValid) &&
           std::ranges::all_of(launch.variants, [](const Variant &variant) {
             return variant.parts > 0 && variant.tileRows > 0 &&
                    variant.mostTaskRows > 0 &&
                    variant.mostTaskRows % variant.tileRows == 0;
           });
  };
  auto isInFolder = [](const std::string &name) {
    return name.find('/') == std::string::npos;
  };
  return !manifest.code.empty() &&
         std::ranges::all_of(manifest.code, isInFolder) &&
         manifest.shape.outputWidth > 0 && manifest.shape.inputWidth >= 0 &&
         manifest.pageBytes >= 0 &&
         std::ranges::all_of(manifest.launches, isRunnable);
}

Manifest rptq_runtime::readManifest(const fs::path &folder) {
  fs::path path = folder / "manifest.json";
  Manifest manifest;
  try {
    nlohmann::json json = nlohmann::json::parse(openFile(path));
    if (json.at("format") != kCompiledFormat)
      fail(folder.string(), " is not a compiled model");
    if (int version = json.at("version"); version != kCompiledVersion)
      fail(folder.string(), " has format version ", version,
           ", but this rptq reads ", kCompiledVersion);
    json.get_to(manifest);
  } catch (const nlohmann::json::exception &error) {
    fail(path.string(), " is malformed: ", error.what());
  }
  if (!isConsistent(manifest))
    fail(path.string(), " is malformed: its launches do not fit its sizes");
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
    fail(path.string(), " has ", actual, " bytes, but should have ", size);
}

void ConstantReader::read(std::span<char> to) {
  if (noise.empty()) {
    if (!file.read(to.data(), std::ssize(to)))
      fail("cannot read ", path.string(), ": ", std::strerror(errno));
    return;
  }
  size_t period = std::span(noise).size_bytes();
  for (size_t done = 0; done < to.size(); done += period)
    std::memcpy(&to[done], noise.data(), std::min(period, to.size() - done));
}
