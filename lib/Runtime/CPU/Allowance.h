//===- Allowance.h - The CPUs that this process may use -------------------===//

#ifndef RPTQ_LIB_RUNTIME_CPU_ALLOWANCE_H
#define RPTQ_LIB_RUNTIME_CPU_ALLOWANCE_H

#include <filesystem>

namespace rptq_runtime {

/// The CPUs in the process's affinity mask, or fewer if its control group or
/// one above that has a quota. `root` is that of the file system.
int countUsableCPUs(const std::filesystem::path &root = "/");

} // namespace rptq_runtime

#endif // RPTQ_LIB_RUNTIME_CPU_ALLOWANCE_H
