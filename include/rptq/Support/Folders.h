//===- Folders.h - Folders that appear whole or not at all ----------------===//

#ifndef RPTQ_SUPPORT_FOLDERS_H
#define RPTQ_SUPPORT_FOLDERS_H

#include "rptq/Support/Files.h"

namespace mlir::rptq {

/// Ends the name of the folder in which a long run keeps its work.
inline constexpr StringLiteral kUnfinishedSuffix = ".unfinished";

/// Checks that `writeFolder` may replace `path`: it is absent, empty, or holds
/// a manifest of this `format` and only the files that the manifest lists.
Error checkReplaceable(const Path &path, StringRef format);

/// Makes a folder for work on `target`, on the same file system and no more
/// widely readable. It is `target` with `suffix` added, or lies inside a
/// `target` that cannot be moved, such as a mount point.
Expected<Path> makeScratchFolder(const Path &target, StringRef suffix);

/// Has `fill` write into a new folder, and then puts that at `path`, with the
/// mode of any folder there. A failure of `fill` leaves whatever was there. The
/// new folder is made inside `scratch`, if that is given.
Error writeFolder(const Path &path, StringRef format,
                  function_ref<Error(const Path &)> fill,
                  const Path &scratch = {});

} // namespace mlir::rptq

#endif // RPTQ_SUPPORT_FOLDERS_H
