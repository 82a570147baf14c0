//===- Runner.h - Run a model on a file of numbers ------------------------===//

#ifndef TOOLS_RUNNER_H
#define TOOLS_RUNNER_H

#include "rptq-c/Runtime.h"

namespace rptq_runtime {

/// The main function of a tool that opens its model with `open`.
int runMain(int argc, char **argv, decltype(rptq_model_open) *open);

} // namespace rptq_runtime

#endif // TOOLS_RUNNER_H
