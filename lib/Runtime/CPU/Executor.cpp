//===- Executor.cpp - Run launches on threads -----------------------------===//

#include "Executor.h"

#include <sched.h>

#include <chrono>

using namespace rptq_runtime;

/// Longer than a caller takes to sample and print a token between two steps.
static constexpr std::chrono::microseconds kSpinBeforeSleep(1000);

namespace {
/// Waits without sleeping: first in the core, then by offering it to others.
class Spinner {
public:
  void wait() {
    constexpr int kPauses = 256;
    if (++spins > kPauses) {
      std::this_thread::yield();
      return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
  }

private:
  int64_t spins = 0;
};
} // namespace

static int countUsableCPUs() {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof(set), &set) != 0)
    return static_cast<int>(std::thread::hardware_concurrency());
  return CPU_COUNT(&set);
}

Executor::Executor(int requested, size_t mostStages, int64_t scratchBytes)
    : threads(requested > 0 ? requested : countUsableCPUs()),
      scratchBytes(scratchBytes), scratch(threads * scratchBytes),
      claimed(mostStages * threads), finished(mostStages) {
  for (int thread = 1; thread < threads; ++thread)
    workers.emplace_back(
        [this, thread](const std::stop_token &stop) { serve(thread, stop); });
}

void Executor::serve(int thread, const std::stop_token &stop) {
  std::stop_callback wake(stop, [&] {
    epoch += 2;
    epoch.notify_all();
  });
  for (uint32_t seen = 0; !stop.stop_requested();) {
    auto deadline = std::chrono::steady_clock::now() + kSpinBeforeSleep;
    for (Spinner spinner;
         epoch == seen && std::chrono::steady_clock::now() < deadline;)
      spinner.wait();
    epoch.wait(seen);
    seen = epoch;
    if (seen % 2 == 0)
      continue;
    ++joined;
    // Otherwise the step closed before it could know of this thread.
    if (epoch == seen)
      work(thread);
    --joined;
  }
}

/// Does what is unclaimed of `owner`'s run, and returns how many tasks that
/// was.
int64_t Executor::drain(size_t index, int owner, int thread) {
  const Stage &stage = stages[index];
  int64_t tasks = stage.getTasks();
  // Rounded up, so that a lone task goes to the calling thread.
  auto getStart = [&](int of) { return (tasks * of + threads - 1) / threads; };
  int64_t first = getStart(owner);
  int64_t count = getStart(owner + 1) - first;
  std::atomic<int64_t> &next = claimed[index * threads + owner].value;

  int64_t done = 0;
  while (next.load(std::memory_order_relaxed) < count) {
    int64_t task = next.fetch_add(1, std::memory_order_relaxed);
    if (task >= count)
      break;
    task += first;
    int64_t row = task / stage.parts * stage.taskRows;
    stage.kernel(stage.arguments, row,
                 std::min(row + stage.taskRows, stage.rows), task % stage.parts,
                 scratch.data() + thread * scratchBytes);
    ++done;
  }
  return done;
}

void Executor::work(int thread) {
  for (size_t index = 0; index < stages.size(); ++index) {
    int64_t tasks = stages[index].getTasks();
    std::atomic<int64_t> &done = finished[index].value;
    Spinner spinner;
    for (int visits = 0;
         visits == 0 || done.load(std::memory_order_acquire) < tasks;) {
      if (visits == threads)
        spinner.wait();
      else if (int64_t count =
                   drain(index, (thread + visits++) % threads, thread))
        done.fetch_add(count, std::memory_order_release);
    }
  }
}

void Executor::run(std::span<const Stage> step) {
  stages = step;
  for (Counter &counter : std::span(claimed).first(step.size() * threads))
    counter.value.store(0, std::memory_order_relaxed);
  for (Counter &counter : std::span(finished).first(step.size()))
    counter.value.store(0, std::memory_order_relaxed);

  ++epoch;
  epoch.notify_all();
  work(0);
  ++epoch;
  for (Spinner spinner; joined != 0;)
    spinner.wait();
}
