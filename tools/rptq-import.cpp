//===- rptq-import.cpp - Import a checkpoint as float IR ------------------===//

#include "Tool.h"
#include "rptq/Import/Import.h"

using namespace mlir::rptq;
namespace cl = llvm::cl;

extern "C" int rptq_import_main(int argc, char **argv) {
  cl::OptionCategory own("Options");
  cl::opt<std::string> input(cl::Positional, cl::Required,
                             cl::desc("<checkpoint folder or config.json>"),
                             cl::cat(own));
  cl::opt<std::string> output(
      "o", cl::init("-"),
      cl::desc("Where to write the IR; a file gets its weights beside it"),
      cl::value_desc("FILE.mlir"), cl::cat(own));
  llvm::ExitOnError check =
      startTool(argc, argv, "Imports a checkpoint as float IR\n", own);

  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  Model model = check(importCheckpoint(input.getValue(), &context));
  if (output == "-")
    model.weights.clear();
  check(model.writeFile(output.getValue()));
  return 0;
}
