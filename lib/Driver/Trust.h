//===- Trust.h - The compiled models that a user trusts -------------------===//

#ifndef RPTQ_LIB_DRIVER_TRUST_H
#define RPTQ_LIB_DRIVER_TRUST_H

#include "rptq/Runtime/Manifest.h"
#include "rptq/Support/Files.h"

namespace mlir::rptq {

/// Adds the compiled model in `folder` to the user's store of trusted digests,
/// which docs/formats.md defines and the Python package reads.
Error recordTrust(const Path &folder, const rptq_runtime::Manifest &manifest);

} // namespace mlir::rptq

#endif // RPTQ_LIB_DRIVER_TRUST_H
