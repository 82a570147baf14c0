//===- Errors.h - How the runtime fails -----------------------------------===//
//
// The runtime reports errors by exceptions, which `guard` stops at the C API.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_RUNTIME_ERRORS_H
#define RPTQ_RUNTIME_ERRORS_H

#include "rptq-c/Runtime.h"

#include <expected>
#include <format>

namespace rptq_runtime {

/// Out of line, since each file that formats takes seconds longer to compile.
[[noreturn]] void throwFormatted(std::string_view format,
                                 std::format_args arguments);

template <typename... Arguments>
[[noreturn]] void fail(std::format_string<Arguments...> format,
                       Arguments &&...arguments) {
  throwFormatted(format.get(), std::make_format_args(arguments...));
}

/// Passes on the failure of a call of the C API.
inline void check(int status) {
  if (status != 0)
    fail("{}", rptq_last_error());
}
template <typename T>
T check(std::expected<T, std::string> result) {
  if (!result)
    fail("{}", result.error());
  return *std::move(result);
}

void setLastError(const char *message) noexcept;

/// Runs `body`, and turns an exception into a status and the last error.
int guard(auto &&body) noexcept {
  try {
    body();
    return 0;
  } catch (const std::bad_alloc &) {
    setLastError("out of memory");
  } catch (const std::exception &error) {
    setLastError(error.what());
  }
  return 1;
}

} // namespace rptq_runtime

#endif // RPTQ_RUNTIME_ERRORS_H
