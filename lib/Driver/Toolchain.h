//===- Toolchain.h - What the driver needs of each kind of target ---------===//

#ifndef RPTQ_LIB_DRIVER_TOOLCHAIN_H
#define RPTQ_LIB_DRIVER_TOOLCHAIN_H

#include "MachineCode.h"
#include "mlir/Pass/PassManager.h"
#include "rptq/Codegen/Common/Program.h"

namespace mlir::rptq {

class Toolchain {
public:
  static Expected<std::unique_ptr<Toolchain>> get(StringRef target);
  virtual ~Toolchain() = default;

  virtual void addKernelPasses(OpPassManager &pm) const = 0;
  virtual void addLoweringPasses(OpPassManager &pm) const = 0;
  /// The launches for fused IR whose kernels have been emitted.
  virtual Program plan(ModuleOp fused) const = 0;

  /// Lowered kernels, in any form of one file.
  virtual Expected<std::string> emit(ModuleOp lowered, Emit form) const = 0;
  /// Writes lowered kernels into `folder`, and records them in `manifest`.
  virtual Error writeCode(ModuleOp lowered, const Path &folder,
                          Manifest &manifest) const = 0;
};

} // namespace mlir::rptq

#endif // RPTQ_LIB_DRIVER_TOOLCHAIN_H
