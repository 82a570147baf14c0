//===- Target.h - The GPUs that code is generated for ---------------------===//

#ifndef RPTQ_CODEGEN_GPU_TARGET_H
#define RPTQ_CODEGEN_GPU_TARGET_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

#include <array>

namespace mlir::rptq {

struct GPUTarget {
  /// As `ptxas` and LLVM know it.
  StringRef name;
  /// Ten times the compute capability.
  int64_t capability;
  /// The most that a block may ask for.
  int64_t sharedBytes;
};

inline constexpr std::array<GPUTarget, 3> kGPUTargets = {{
    {"sm_80", 80, int64_t{163} << 10},
    {"sm_89", 89, int64_t{99} << 10},
    {"sm_90a", 90, int64_t{227} << 10},
}};

inline const GPUTarget *findGPUTarget(StringRef name) {
  for (const GPUTarget &target : kGPUTargets)
    if (target.name == name)
      return &target;
  return nullptr;
}

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_GPU_TARGET_H
