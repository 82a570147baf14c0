//===- Executor.h - Run launches on threads -------------------------------===//

#ifndef RPTQ_LIB_RUNTIME_CPU_EXECUTOR_H
#define RPTQ_LIB_RUNTIME_CPU_EXECUTOR_H

#include "Memory.h"
#include "rptq/Runtime/Manifest.h"

#include <atomic>
#include <span>
#include <thread>

namespace rptq_runtime {

/// A launch, for the rows of one step.
struct Stage {
  KernelFn *kernel;
  void *const *arguments;
  int64_t rows;
  int64_t taskRows;
  int64_t parts;

  int64_t getTasks() const { return (rows + taskRows - 1) / taskRows * parts; }
};

/// Runs all the stages of a step in one parallel region.
///
/// Each thread has a run of consecutive tasks, so that it reads weights as one
/// stream, and then takes what others have not started. A stage ends when its
/// tasks are done, not when all threads arrive: one that the system has put
/// aside holds nobody up unless it is in the middle of a task.
class Executor {
public:
  /// With 0 `threads`, uses each CPU that the process may run on.
  Executor(int threads, size_t mostStages, int64_t scratchBytes);

  /// The calling thread works too.
  void run(std::span<const Stage> stages);

private:
  struct alignas(64) Counter {
    std::atomic<int64_t> value;
  };

  void serve(int thread, const std::stop_token &stop);
  void work(int thread);
  int64_t drain(size_t stage, int owner, int thread);

  const int threads;
  const int64_t scratchBytes;
  Region scratch;
  std::span<const Stage> stages;
  /// By stage and owner: how many tasks of the owner's run have been claimed.
  std::vector<Counter> claimed;
  /// By stage: how many tasks are done.
  std::vector<Counter> finished;
  /// Odd while a step is open.
  alignas(64) std::atomic<uint32_t> epoch = 0;
  /// The workers that may be reading `stages`.
  alignas(64) std::atomic<int> joined = 0;
  std::vector<std::jthread> workers;
};

} // namespace rptq_runtime

#endif // RPTQ_LIB_RUNTIME_CPU_EXECUTOR_H
