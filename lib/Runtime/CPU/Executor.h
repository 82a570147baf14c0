//===- Executor.h - Run launches on threads -------------------------------===//

#ifndef RPTQ_LIB_RUNTIME_CPU_EXECUTOR_H
#define RPTQ_LIB_RUNTIME_CPU_EXECUTOR_H

#include "Memory.h"
#include "rptq/Runtime/Manifest.h"

#include <atomic>
#include <chrono>
#include <span>
#include <thread>

namespace rptq_runtime {

/// A launch, for the rows of one step.
struct Stage {
  KernelFn *kernel;
  void *const *arguments;
  int64_t parts;
  int64_t rows;
  int64_t taskRows;
  /// Stages of one level may run at once.
  int64_t level;
  /// The banks of weights that its parts will read.
  std::span<const char> weights = {};
};

/// Runs all the stages of a step in one parallel region.
///
/// Each thread has a run of consecutive tasks, so that it reads weights as one
/// stream, and then takes what others have not started. A level ends when its
/// tasks are done, not when all threads arrive: one that the system has put
/// aside holds nobody up unless it is in the middle of a task.
class Executor {
public:
  using Clock = std::chrono::steady_clock;

  Executor(int threads, size_t mostStages, int64_t scratchBytes);

  /// The calling thread works too. If `busy` is not empty, it gets the time
  /// that each stage's tasks took, summed over threads.
  void run(std::span<const Stage> stages, std::span<Clock::duration> busy = {});

  const int threads;

private:
  class Worker;

  /// One thread's tasks of one stage. Each count is tagged with the epoch, so
  /// that nobody has to fetch this line to clear it.
  struct alignas(64) Run {
    std::atomic<uint64_t> claimed;
    std::atomic<uint64_t> done;
  };

  void serve(int thread, const std::stop_token &stop);

  const int64_t scratchBytes;
  Region scratch;
  std::span<const Stage> stages;
  /// By owner and stage.
  std::vector<std::vector<Run>> runs;
  /// By thread and stage, while a step is timed.
  std::vector<Clock::duration> times;
  /// Odd while a step is open.
  alignas(64) std::atomic<uint32_t> epoch = 0;
  /// The workers that may be reading `stages`.
  alignas(64) std::atomic<int> joined = 0;
  std::vector<std::jthread> workers;
};

} // namespace rptq_runtime

#endif // RPTQ_LIB_RUNTIME_CPU_EXECUTOR_H
