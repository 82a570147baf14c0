//===- Resources.h - What this machine has free ---------------------------===//

#ifndef RPTQ_SUPPORT_RESOURCES_H
#define RPTQ_SUPPORT_RESOURCES_H

#include <cstdint>

namespace mlir::rptq {

/// The bytes that this process can still take without swapping or being killed.
int64_t getAvailableMemory();

} // namespace mlir::rptq

#endif // RPTQ_SUPPORT_RESOURCES_H
