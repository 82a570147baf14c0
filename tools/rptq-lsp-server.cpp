//===- rptq-lsp-server.cpp - RPTQ IR in an editor -------------------------===//

#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"
#include "rptq/Driver/Pipelines.h"

extern "C" int rptq_lsp_server_main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::rptq::registerDialects(registry);
  return failed(mlir::MlirLspServerMain(argc, argv, registry)) ? EXIT_FAILURE
                                                               : EXIT_SUCCESS;
}
