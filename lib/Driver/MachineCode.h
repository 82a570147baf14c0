//===- MachineCode.h - From the LLVM dialect to a library -----------------===//

#ifndef RPTQ_LIB_DRIVER_MACHINECODE_H
#define RPTQ_LIB_DRIVER_MACHINECODE_H

#include "rptq/Driver/Compile.h"

namespace mlir::rptq {

/// What LLVM needs to know of a target.
struct Machine {
  StringRef triple;
  StringRef processor;
  std::string features;
  /// The processor that instructions are scheduled for.
  StringRef tuning;
};

/// Optimizes `module`, which is in the LLVM dialect, and returns it as LLVM IR,
/// as assembly or, for `Emit::Folder`, as an object file.
Expected<std::string> emitMachineCode(Operation *module, const Machine &target,
                                      Emit form);

/// Links an object file into a shared library, with no system linker.
/// As a side effect, lld resets each `llvm::cl` option of the process.
Error linkLibrary(StringRef object, const Path &library);

/// NVIDIA's assembler, if it is on the path.
std::optional<std::string> findPtxas();
/// Assembles PTX into a cubin.
Expected<std::string> assemble(StringRef ptx, StringRef target);

} // namespace mlir::rptq

#endif // RPTQ_LIB_DRIVER_MACHINECODE_H
