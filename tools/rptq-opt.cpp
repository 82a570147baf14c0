//===- rptq-opt.cpp - Run passes on RPTQ IR -------------------------------===//

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "rptq/Driver/Pipelines.h"

extern "C" int rptq_opt_main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::rptq::registerDialects(registry);
  mlir::rptq::registerPasses();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "RPTQ optimizer\n", registry));
}
