//===- ManifestJson.h - The manifest as JSON ------------------------------===//

#ifndef RPTQ_RUNTIME_MANIFESTJSON_H
#define RPTQ_RUNTIME_MANIFESTJSON_H

#include "rptq/Runtime/Manifest.h"

#include <nlohmann/json.hpp>

namespace rptq_runtime {

// NOLINTBEGIN
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Argument, space, offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Variant, symbol, mostRows, mostTaskRows,
                                   tileRows, parts, threads, sharedBytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Launch, variants, arguments, needsAllRows)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelShape, vocabularySize, inputWidth,
                                   outputWidth, contextLength, endToken)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, shape, target, features,
                                   capability, code, hasWeights, tableBytes,
                                   weightBytes, activationBytes, pageBytes,
                                   launches)
// NOLINTEND

} // namespace rptq_runtime

#endif // RPTQ_RUNTIME_MANIFESTJSON_H
