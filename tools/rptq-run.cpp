//===- rptq-run.cpp - Run a compiled model, with no LLVM ------------------===//

#include "Runner.h"

int main(int argc, char **argv) {
  return rptq_runtime::runMain(argc, argv, rptq_model_open);
}
