// Another project's opt tool, with the RPTQ dialect and its passes.

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "rptq/Dialect/RPTQ/IR/RPTQDialect.h"
#include "rptq/Dialect/RPTQ/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registry.insert<mlir::func::FuncDialect, mlir::rptq::RPTQDialect>();
  mlir::rptq::registerRPTQPasses();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Own optimizer\n", registry));
}
