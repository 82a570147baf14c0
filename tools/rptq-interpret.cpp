//===- rptq-interpret.cpp - Run a model in the interpreter ----------------===//

#include "Runner.h"
#include "rptq-c/Compiler.h"

extern "C" int rptq_interpret_main(int argc, char **argv) {
  return rptq_runtime::runMain(
      argc, argv, [](const char *path, int32_t, rptq_model **model) {
        return rptq_interpreter_open(path, model);
      });
}
