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

/// Maps a file into memory.
Expected<std::unique_ptr<llvm::MemoryBuffer>> readFile(const Path &path);

/// Writes a file that appears whole or not at all. "-" is standard output.
Error writeFile(const Path &path, function_ref<void(raw_ostream &)> write);

Error copyFile(const Path &from, const Path &to);

/// Gives `use` an empty folder, and removes it afterward.
Error inTemporaryFolder(function_ref<Error(const Path &)> use);

/// Checks that `writeFolder` may replace `path`: it is absent, empty, or holds
/// a manifest of this `format` and only the files that the manifest lists.
Error checkReplaceable(const Path &path, StringRef format);

/// Has `fill` write into a new folder, and then puts that at `path` in one
/// step. A failure leaves whatever was there. The new folder is made beside
/// `path`, or inside `stagingParent`, which must be beside it.
Error writeFolder(const Path &path, StringRef format,
                  function_ref<Error(const Path &)> fill,
                  const Path &stagingParent = {});

/// `path` as an absolute one, with no links and no separator at its end.
Path resolvePath(const Path &path);

} // namespace mlir::rptq

#endif // RPTQ_SUPPORT_FILES_H
