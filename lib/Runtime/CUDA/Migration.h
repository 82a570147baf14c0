//===- Migration.h - Repair the kernels of stored folders -----------------===//

#ifndef RPTQ_LIB_RUNTIME_CUDA_MIGRATION_H
#define RPTQ_LIB_RUNTIME_CUDA_MIGRATION_H

#include <filesystem>
#include <string>

namespace rptq_runtime {

/// The kernels of version 1 store the low byte of a float's register, and CUDA
/// 13.0's assembler stores the float's value instead. So their cubin cannot be
/// trusted. This returns their PTX, with those stores from narrow registers.
std::string readRepairedPTX(const std::filesystem::path &file);

} // namespace rptq_runtime

#endif // RPTQ_LIB_RUNTIME_CUDA_MIGRATION_H
