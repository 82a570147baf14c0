//===- Probes.h - Time the kernels that measure the machine ---------------===//

#ifndef RPTQ_LIB_RUNTIME_CPU_PROBES_H
#define RPTQ_LIB_RUNTIME_CPU_PROBES_H

#include "Executor.h"

namespace rptq_runtime {

/// The most multiply-adds, or bytes, in a second of any trial. See
/// `kArithmeticProbeSymbol`.
double probeArithmetic(Executor &executor, KernelFn *kernel);
double probeMemory(Executor &executor, KernelFn *kernel);

} // namespace rptq_runtime

#endif // RPTQ_LIB_RUNTIME_CPU_PROBES_H
