//===- Files.cpp - Reading and writing files ------------------------------===//

#include "rptq/Support/Files.h"

#include "rptq/Runtime/StoredFiles.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace mlir::rptq;
namespace fs = std::filesystem;

Error rptq::makeFileError(StringRef action, const Path &path,
                          std::error_code code) {
  if (!code)
    return Error::success();
  return makeError("cannot {0} {1}: {2}", action, path.string(),
                   code.message());
}

bool rptq::pathExists(const Path &path) {
  return llvm::sys::fs::exists(path.string());
}

Expected<std::unique_ptr<llvm::MemoryBuffer>> rptq::readFile(const Path &path,
                                                             bool isText) {
  auto file = llvm::MemoryBuffer::getFile(path.string(), /*IsText=*/false,
                                          /*RequiresNullTerminator=*/isText);
  if (!file)
    return makeFileError("read", path, file.getError());
  if (rptq_runtime::isLFSPointer((*file)->getBuffer()))
    return makeError("{0} {1}", path.string(), rptq_runtime::kLFSComplaint);
  return std::move(*file);
}

Expected<std::string> rptq::checksumFile(const Path &path) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  return rptq_runtime::Checksum().add((*file)->getBuffer()).get();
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
    return makeFileError("write", path, code);
  });
}

Error rptq::copyFile(const Path &from, const Path &to) {
  return makeFileError("copy", from,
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

Path rptq::resolvePath(const Path &path) {
  std::error_code code;
  Path resolved = fs::weakly_canonical(fs::absolute(path, code), code);
  if (code)
    return path;
  return resolved.has_filename() ? resolved : resolved.parent_path();
}
