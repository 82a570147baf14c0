//===- Engine.h - What stands behind the C API's handles ------------------===//
//
// The runtime reports errors by exceptions, which `guard` stops at the C API.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_RUNTIME_ENGINE_H
#define RPTQ_RUNTIME_ENGINE_H

#include "rptq-c/Runtime.h"
#include "rptq/Runtime/Manifest.h"

#include <memory>
#include <mutex>
#include <span>
#include <sstream>

namespace rptq_runtime {

template <typename... Parts>
[[noreturn]] void fail(const Parts &...parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::runtime_error(message.str());
}

/// Passes on the failure of a call of the C API.
inline void check(bool succeeded) {
  if (!succeeded)
    fail(rptq_last_error());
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

/// What an engine remembers of one sequence.
struct SequenceState {
  virtual ~SequenceState() = default;

  /// It may be lowered between calls.
  int64_t length = 0;
};

/// A way to run a model. Calls are made one at a time, under `mutex`.
class Engine {
public:
  explicit Engine(const ModelShape &shape) : shape(shape) {}
  virtual ~Engine() = default;

  virtual std::unique_ptr<SequenceState> openSequence() = 0;
  /// As `rptq_forward`, on requests that have been checked.
  virtual void forward(std::span<const rptq_request> requests,
                       float *output) = 0;

  void check(const rptq_request &request) const;
  /// For rows that would follow `length` others. This needs no lock.
  void checkInput(const void *input, int64_t rows, int64_t length) const;

  const ModelShape shape;
  std::mutex mutex;
};

} // namespace rptq_runtime

struct rptq_model { // NOLINT(readability-identifier-naming)
  std::shared_ptr<rptq_runtime::Engine> engine;
};

struct rptq_sequence { // NOLINT(readability-identifier-naming)
  std::shared_ptr<rptq_runtime::Engine> engine;
  std::unique_ptr<rptq_runtime::SequenceState> state;
};

#endif // RPTQ_RUNTIME_ENGINE_H
