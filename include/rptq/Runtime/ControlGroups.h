//===- ControlGroups.h - The CPUs and memory that this process may use ----===//
//
// A limit may be on the process's own control group, or on any above that.
// `root` is that of the file system.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_RUNTIME_CONTROLGROUPS_H
#define RPTQ_RUNTIME_CONTROLGROUPS_H

#include <filesystem>

namespace rptq_runtime {

/// The CPUs in the process's affinity mask, or fewer under a quota.
int countUsableCPUs(const std::filesystem::path &root = "/");

/// The bytes that the process can still take before a limit has it killed.
int64_t getMemoryBelowLimits(const std::filesystem::path &root = "/");

} // namespace rptq_runtime

#endif // RPTQ_RUNTIME_CONTROLGROUPS_H
