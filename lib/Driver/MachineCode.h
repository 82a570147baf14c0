//===- MachineCode.h - From the LLVM dialect to a library -----------------===//

#ifndef RPTQ_LIB_DRIVER_MACHINECODE_H
#define RPTQ_LIB_DRIVER_MACHINECODE_H

#include "mlir/IR/BuiltinOps.h"
#include "rptq/Codegen/CPU/Target.h"
#include "rptq/Driver/Compile.h"

namespace mlir::rptq {

/// Optimizes `module` and returns it as LLVM IR, as assembly or, for
/// `Emit::Folder`, as an object file.
Expected<std::string> emitMachineCode(ModuleOp module, const CPUTarget &target,
                                      Emit form);

/// Links an object file into a shared library, with no system linker.
/// As a side effect, lld resets each `llvm::cl` option of the process.
Error linkLibrary(StringRef object, const Path &library);

} // namespace mlir::rptq

#endif // RPTQ_LIB_DRIVER_MACHINECODE_H
