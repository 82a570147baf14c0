//===- Engine.h - What stands behind the C API's handles ------------------===//

#ifndef RPTQ_RUNTIME_ENGINE_H
#define RPTQ_RUNTIME_ENGINE_H

#include "rptq-c/Runtime.h"
#include "rptq/Runtime/Errors.h"
#include "rptq/Runtime/Manifest.h"

#include <unistd.h>

#include <memory>
#include <mutex>
#include <span>

namespace rptq_runtime {

/// What an engine remembers of one sequence.
struct SequenceState {
  virtual ~SequenceState() = default;

  /// It may be lowered between calls.
  int64_t length = 0;
};

/// A way to run a model. Calls are made one at a time, under `lock`.
class Engine {
public:
  explicit Engine(const ModelShape &shape) : shape(shape) {}
  virtual ~Engine() = default;

  virtual std::unique_ptr<SequenceState> openSequence() = 0;
  /// As `rptq_forward_exact`, on requests that have been checked. `exact` may
  /// be null, for no tokens.
  virtual void forward(std::span<const rptq_request> requests,
                       const int32_t *exact, float *output) = 0;
  /// Fails if `forward` cannot make logits exact.
  virtual void checkScoring() const {}

  /// A forked child has none of the engine's threads, and may have its mutex
  /// locked for ever. So it can neither use the engine nor destroy it.
  bool isInherited() const { return getpid() != owner; }
  void checkProcess() const;
  std::unique_lock<std::mutex> lock() {
    checkProcess();
    return std::unique_lock(mutex);
  }

  void check(const rptq_request &request) const;
  /// For rows that would follow `length` others. This needs no lock.
  void checkInput(const void *input, int64_t rows, int64_t length) const;

  const ModelShape shape;

private:
  const pid_t owner = getpid();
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
