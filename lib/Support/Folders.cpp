//===- Folders.cpp - Folders that appear whole or not at all --------------===//

#include "rptq/Support/Folders.h"

#include "rptq/Support/Json.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace mlir;
using namespace mlir::rptq;
namespace fs = std::filesystem;

static constexpr const char *kManifest = "manifest.json";
static constexpr StringLiteral kPartialSuffix = ".partial-";

/// The files in `folder`, apart from scratch folders.
static std::vector<std::string> listFiles(const Path &folder,
                                          std::error_code &code) {
  std::vector<std::string> names;
  for (const auto &entry : fs::directory_iterator(folder, code))
    if (std::string name = entry.path().filename();
        name != kUnfinishedSuffix && !name.starts_with(kPartialSuffix))
      names.push_back(name);
  return names;
}

Error rptq::checkReplaceable(const Path &path, StringRef format) {
  if (!pathExists(path))
    return Error::success();
  std::error_code code;
  std::vector<std::string> names = listFiles(path, code);
  if (code)
    return makeFileError("write a folder to", path, code);

  std::vector<std::string> ours;
  // With no manifest that can be read, nothing there is known to be ours.
  llvm::consumeError(readJson(path / kManifest, [&](const Json &json) {
    if (json.at("format") == format.str()) {
      json.at("files").get_to(ours);
      ours.emplace_back(kManifest);
    }
    return Error::success();
  }));
  for (const std::string &name : names)
    if (!llvm::is_contained(ours, name))
      return makeError("will not replace {0}: {1} in it is not part of an {2}",
                       path.string(), name, format);
  return Error::success();
}

/// Whether a folder at `target` has to stay, and have its files replaced.
/// Moving the working folder would leave the user's shell in a deleted one.
static bool isImmovable(const Path &target) {
  struct statx status = {};
  std::error_code code;
  return statx(AT_FDCWD, target.c_str(), 0, 0, &status) == 0 &&
         ((status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 ||
          fs::equivalent(target, ".", code) ||
          access(target.parent_path().c_str(), W_OK) != 0);
}

/// Makes `folder`, with the mode of `target` if that exists.
static Error makeFolderLike(const Path &folder, const Path &target) {
  std::error_code code;
  if (fs::create_directories(folder, code) && pathExists(target))
    fs::permissions(
        folder, fs::status(target, code).permissions() | fs::perms::owner_all,
        code);
  return makeFileError("write to", folder, code);
}

Expected<Path> rptq::makeScratchFolder(const Path &target, StringRef suffix) {
  Path resolved = resolvePath(target);
  Path folder = isImmovable(resolved) ? resolved / suffix.str()
                                      : Path(resolved) += suffix.str();
  if (Error error = makeFolderLike(folder, resolved))
    return error;
  return folder;
}

/// Moves the files of `staging` into `target`, in place of those there.
static Error replaceFiles(const Path &staging, const Path &target,
                          StringRef format) {
  std::error_code code;
  std::vector<std::string> old = listFiles(target, code);
  std::vector<std::string> fresh = listFiles(staging, code);
  // Meanwhile the manifest is one that no reader accepts, so that none sees a
  // mix, and that lets the next run replace the folder if this one is killed.
  Json interim = {
      {"format", format},
      {"files", llvm::to_vector(llvm::concat<std::string>(old, fresh))}};
  if (Error error = writeFile(target / kManifest,
                              [&](raw_ostream &os) { os << interim.dump(); }))
    return error;
  for (const std::string &name : old)
    if (!code && !llvm::is_contained(fresh, name))
      fs::remove(target / name, code);
  std::ranges::partition(fresh, [](StringRef n) { return n != kManifest; });
  for (const std::string &name : fresh)
    if (!code)
      fs::rename(staging / name, target / name, code);
  return makeFileError("replace", target, code);
}

Error rptq::writeFolder(const Path &path, StringRef format,
                        function_ref<Error(const Path &)> fill,
                        const Path &scratch) {
  if (Error error = checkReplaceable(path, format))
    return error;
  Path target = resolvePath(path);
  SmallString<32> suffix;
  llvm::sys::fs::createUniquePath(kPartialSuffix + "%%%%%%%%", suffix,
                                  /*MakeAbsolute=*/false);
  Path staging = scratch / suffix.c_str();
  if (Error error = scratch.empty()
                        ? makeScratchFolder(target, suffix).moveInto(staging)
                        : makeFolderLike(staging, target))
    return error;
  std::error_code code;
  llvm::scope_exit cleanUp([&] { fs::remove_all(staging, code); });

  if (Error error = fill(staging))
    return error;
  // Filling takes long enough for a file to have appeared.
  if (Error error = checkReplaceable(target, format))
    return error;
  if (!pathExists(target)) {
    fs::rename(staging, target, code);
    return makeFileError("write", path, code);
  }
  // Some file systems, such as NFS, cannot exchange two folders.
  if (!isImmovable(target) && renameat2(AT_FDCWD, staging.c_str(), AT_FDCWD,
                                        target.c_str(), RENAME_EXCHANGE) == 0)
    return Error::success();
  return replaceFiles(staging, target, format);
}
