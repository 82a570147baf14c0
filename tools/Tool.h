//===- Tool.h - What the compiler's tools share ---------------------------===//

#ifndef TOOLS_TOOL_H
#define TOOLS_TOOL_H

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Error.h"

namespace mlir::rptq {

/// Parses the command line, showing only the options in `category`. Returns
/// what turns an error into a line on standard error and a failed exit.
inline llvm::ExitOnError startTool(int argc, char **argv, const char *overview,
                                   llvm::cl::OptionCategory &category) {
  std::set_new_handler([] {
    llvm::errs() << "error: out of memory\n";
    std::_Exit(EXIT_FAILURE);
  });
  llvm::cl::HideUnrelatedOptions(category);
  llvm::cl::ParseCommandLineOptions(argc, argv, overview);
  return {"error: "};
}

} // namespace mlir::rptq

#endif // TOOLS_TOOL_H
