//===- Errors.cpp - How the runtime fails ---------------------------------===//

#include "rptq/Runtime/Errors.h"

void rptq_runtime::throwFormatted(std::string_view format,
                                  std::format_args arguments) {
  throw std::runtime_error(std::vformat(format, arguments));
}
