//===- Json.cpp - JSON files ----------------------------------------------===//

#include "rptq/Support/Json.h"

using namespace mlir;
using namespace mlir::rptq;

Error rptq::parseJson(StringRef text, const Path &source,
                      function_ref<Error(const Json &)> read) {
  try {
    // Copying or comparing a value recurses, so its depth is bounded.
    constexpr int kDeepest = 64;
    bool isDeep = false;
    Json json = Json::parse(text, [&](int depth, Json::parse_event_t, Json &) {
      isDeep |= depth > kDeepest;
      return true;
    });
    if (isDeep)
      return makeError("{0} is malformed: it is nested too deeply",
                       source.string());
    return read(json);
  } catch (const Json::exception &error) {
    return makeError("{0} is malformed: {1}", source.string(),
                     StringRef(error.what()).split("] ").second);
  }
}

Error rptq::readJson(const Path &path, function_ref<Error(const Json &)> read) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  return parseJson((*file)->getBuffer(), path, read);
}
