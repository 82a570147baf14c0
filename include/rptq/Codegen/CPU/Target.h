//===- Target.h - The CPUs that code is generated for ---------------------===//

#ifndef RPTQ_CODEGEN_CPU_TARGET_H
#define RPTQ_CODEGEN_CPU_TARGET_H

#include "rptq/Codegen/Common/DotInstruction.h"
#include "rptq/Codegen/Common/Math.h"
#include "rptq/Support/Error.h"

namespace mlir::rptq {

struct CPUTarget {
  /// "host" is the best target that this machine can run.
  static Expected<CPUTarget> get(StringRef name);

  StringRef name;
  StringRef triple;
  /// The architecture, and then each extension that the code may use. The
  /// runtime refuses a CPU that lacks one.
  std::vector<std::string> features;
  DotInstruction dot;
  ScaleFn *scale = nullptr;
  /// The CPU whose timings instructions are scheduled for.
  StringRef tuning = "generic";
};

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_CPU_TARGET_H
