//===- Files.h - Reading and writing files --------------------------------===//

#ifndef RPTQ_SUPPORT_FILES_H
#define RPTQ_SUPPORT_FILES_H

#include "rptq/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <filesystem>

namespace mlir::rptq {

using Path = std::filesystem::path;

/// Whether something is at `path`; false too if that cannot be found out.
bool pathExists(const Path &path);

/// "cannot ACTION PATH: REASON", unless `code` is a success.
Error makeFileError(StringRef action, const Path &path, std::error_code code);

/// Maps a file into memory. One that `isText` has a NUL after it, and may have
/// to be copied for that.
Expected<std::unique_ptr<llvm::MemoryBuffer>> readFile(const Path &path,
                                                       bool isText = false);

/// A checksum of the content of a file.
Expected<std::string> checksumFile(const Path &path);

/// Writes a file that appears whole or not at all. "-" is standard output.
Error writeFile(const Path &path, function_ref<void(raw_ostream &)> write);

Error copyFile(const Path &from, const Path &to);

/// Gives `use` an empty folder, and removes it afterward.
Error inTemporaryFolder(function_ref<Error(const Path &)> use);

/// `path` as an absolute one, with no links and no separator at its end.
Path resolvePath(const Path &path);

} // namespace mlir::rptq

#endif // RPTQ_SUPPORT_FILES_H
