//===- Files.cpp - Reading and writing files ------------------------------===//

#include "rptq/Support/Files.h"

#include "rptq/Support/Json.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"

#include <fcntl.h>

using namespace mlir;
using namespace mlir::rptq;
namespace fs = std::filesystem;

static Error describe(StringRef action, const Path &path,
                      std::error_code code) {
  if (!code)
    return Error::success();
  return makeError("cannot {0} {1}: {2}", action, path.string(),
                   code.message());
}

bool rptq::pathExists(const Path &path) {
  return llvm::sys::fs::exists(path.string());
}

Expected<std::unique_ptr<llvm::MemoryBuffer>> rptq::readFile(const Path &path) {
  auto file = llvm::MemoryBuffer::getFile(path.string());
  if (!file)
    return describe("read", path, file.getError());
  return std::move(*file);
}

Error rptq::writeFile(const Path &path,
                      function_ref<void(raw_ostream &)> write) {
  return llvm::writeToOutput(path.string(), [&](raw_ostream &os) {
    write(os);
    // A stream that is destroyed with an error, such as a full disk, aborts.
    auto *file = dynamic_cast<llvm::raw_fd_ostream *>(&os);
    if (!file)
      return Error(Error::success());
    file->flush();
    std::error_code code = file->error();
    file->clear_error();
    return describe("write", path, code);
  });
}

Error rptq::copyFile(const Path &from, const Path &to) {
  return describe("copy", from,
                  llvm::sys::fs::copy_file(from.string(), to.string()));
}

Error rptq::inTemporaryFolder(function_ref<Error(const Path &)> use) {
  SmallString<128> folder;
  std::error_code code = llvm::sys::fs::createUniqueDirectory("rptq", folder);
  if (code)
    return makeError("cannot make a temporary folder: {0}", code.message());
  llvm::scope_exit cleanUp([&] { fs::remove_all(folder.c_str(), code); });
  return use(folder.c_str());
}

Error rptq::checkReplaceable(const Path &path, StringRef format) {
  if (!pathExists(path))
    return Error::success();
  std::error_code code;
  fs::directory_iterator entries(path, code);
  if (code)
    return describe("write a folder to", path, code);

  std::vector<std::string> ours;
  // With no manifest that can be read, nothing there is known to be ours.
  llvm::consumeError(readJson(path / "manifest.json", [&](const Json &json) {
    if (json.at("format") == format.str()) {
      json.at("files").get_to(ours);
      ours.emplace_back("manifest.json");
    }
    return Error::success();
  }));
  for (const fs::directory_entry &entry : entries)
    if (!llvm::is_contained(ours, entry.path().filename()))
      return makeError("will not replace {0}: {1} in it is not part of an {2}",
                       path.string(), entry.path().filename().string(), format);
  return Error::success();
}

Path rptq::resolvePath(const Path &path) {
  std::error_code code;
  Path resolved = fs::weakly_canonical(fs::absolute(path, code), code);
  if (code)
    return path;
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

Error rptq::writeFolder(const Path &path, StringRef format,
                        function_ref<Error(const Path &)> fill,
                        const Path &stagingParent) {
  if (Error error = checkReplaceable(path, format))
    return error;
  std::error_code code;
  Path target = resolvePath(path);

  // Beside the target, since a rename cannot cross file systems.
  SmallString<32> suffix;
  llvm::sys::fs::createUniquePath(".partial-%%%%%%%%", suffix,
                                  /*MakeAbsolute=*/false);
  Path staging =
      (stagingParent.empty() ? target.parent_path() : stagingParent) /
      target.filename();
  staging += suffix.c_str();
  fs::create_directories(staging, code);
  if (code)
    return describe("write to", path, code);
  llvm::scope_exit cleanUp([&] { fs::remove_all(staging, code); });

  if (Error error = fill(staging))
    return error;
  // Filling takes long enough for a file to have appeared.
  if (Error error = checkReplaceable(target, format))
    return error;
  unsigned flags = pathExists(target) ? RENAME_EXCHANGE : 0;
  if (renameat2(AT_FDCWD, staging.c_str(), AT_FDCWD, target.c_str(), flags))
    return describe("replace", path, llvm::errnoAsErrorCode());
  return Error::success();
}
