//===- Json.cpp - JSON files ----------------------------------------------===//

#include "rptq/Support/Json.h"

#include "rptq/Runtime/StoredFiles.h"

using namespace mlir;
using namespace mlir::rptq;

Error rptq::parseJson(StringRef text, const Path &source,
                      function_ref<Error(const Json &)> read) {
  try {
    return read(rptq_runtime::parseShallowJson(text));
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
