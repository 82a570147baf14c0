//===- Zip.h - The files inside a ZIP archive -----------------------------===//

#ifndef RPTQ_LIB_SUPPORT_ZIP_H
#define RPTQ_LIB_SUPPORT_ZIP_H

#include "rptq/Support/Error.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::rptq {

/// The contents of each file, by name, as parts of `archive`. The files must be
/// stored uncompressed, as `torch.save` stores them.
Expected<llvm::StringMap<StringRef>> listZip(StringRef archive);

} // namespace mlir::rptq

#endif // RPTQ_LIB_SUPPORT_ZIP_H
