//===- Json.h - JSON files ------------------------------------------------===//

#ifndef RPTQ_SUPPORT_JSON_H
#define RPTQ_SUPPORT_JSON_H

#include "rptq/Support/Files.h"

#include <nlohmann/json.hpp>

namespace mlir::rptq {

using Json = nlohmann::json;

/// Parses `text` and passes it to `read`. Bad syntax, and a missing key or a
/// wrong type that `read` meets, become errors that name `source`.
Error parseJson(StringRef text, const Path &source,
                function_ref<Error(const Json &)> read);

Error readJson(const Path &path, function_ref<Error(const Json &)> read);

} // namespace mlir::rptq

#endif // RPTQ_SUPPORT_JSON_H
