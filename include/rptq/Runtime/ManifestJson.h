//===- ManifestJson.h - The manifest as JSON ------------------------------===//

#ifndef RPTQ_RUNTIME_MANIFESTJSON_H
#define RPTQ_RUNTIME_MANIFESTJSON_H

#include "rptq/Runtime/Manifest.h"

#include <nlohmann/json.hpp>

#include <filesystem>
#include <fstream>

namespace rptq_runtime {

// NOLINTBEGIN
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Argument, space, offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Variant, symbol, mostRows, mostTaskRows,
                                   tileRows, parts, threads, sharedBytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Work, multiplyAdds, weightBytes,
                                   streamOffset, streamBytes, keyMultiplyAdds,
                                   tokenBytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Launch, label, work, variants, arguments,
                                   needsAllRows, level)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelShape, vocabularySize, inputWidth,
                                   outputWidth, contextLength, endTokens)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, version, shape, target, features,
                                   capability, code, hasWeights, tableBytes,
                                   weightBytes, weightChecksum, activationBytes,
                                   pageBytes, launches)
// NOLINTEND

/// FNV-1a of all that addresses come from: the manifest as it is stored, the
/// tables and the code in `folder`. It guards against damage, not against
/// malice.
inline uint64_t getChecksum(nlohmann::json manifest,
                            const std::filesystem::path &folder) {
  uint64_t hash = 0xCBF29CE484222325;
  auto add = [&](char byte) {
    hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  };
  manifest.erase("checksum");
  std::ranges::for_each(manifest.dump(), add);
  auto names = manifest.at("code").get<std::vector<std::string>>();
  names.emplace_back(kTablesFile);
  for (const std::string &name : names) {
    std::ifstream file(folder / name, std::ios::binary);
    std::for_each(std::istreambuf_iterator<char>(file), {}, add);
  }
  return hash;
}

} // namespace rptq_runtime

#endif // RPTQ_RUNTIME_MANIFESTJSON_H
