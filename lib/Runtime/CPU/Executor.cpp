//===- Executor.cpp - Run launches on threads -----------------------------===//

#include "Executor.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

using namespace rptq_runtime;

/// Longer than a caller takes to sample and print a token between two steps.
static constexpr std::chrono::microseconds kSpinBeforeSleep(1000);

namespace {
/// Waits first in the core, and then by offering it to others.
class Spinner {
public:
  /// In the end this naps. The system then sees an idle core, and moves there a
  /// thread that it has put aside in the middle of a task.
  void waitForThread() {
    constexpr int kSpins = 512;
    if (spins > kSpins)
      std::this_thread::sleep_for(std::chrono::microseconds(10));
    else
      wait();
  }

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

/// While this lives, the thread takes numbers below 2^-126 for zero. Softmax
/// makes them, and on x86 each can cost a hundred cycles.
class FlushToZero {
#if defined(__x86_64__)
public:
  FlushToZero() { _mm_setcsr(saved | _MM_FLUSH_ZERO_ON); }
  ~FlushToZero() { _mm_setcsr(saved); }

private:
  unsigned saved = _mm_getcsr();
#endif
};
} // namespace

/// One thread's way through one step.
class Executor::Worker {
public:
  Worker(Executor &executor, int thread, uint32_t epoch)
      : executor(executor), stages(executor.stages), threads(executor.threads),
        thread(thread), tag(uint64_t{epoch} << 32) {}

  void work();

private:
  struct Tasks {
    uint64_t first;
    uint64_t count;
  };

  uint64_t untag(uint64_t count) const {
    return (count ^ tag) >> 32 == 0 ? count ^ tag : 0;
  }
  Tasks getTasks(size_t index, int owner) const;
  void perform(const Stage &stage, int64_t task);
  void drain(size_t index, int owner);
  void lookAhead(size_t index);
  void await(size_t index, int owner);

  Executor &executor;
  std::span<const Stage> stages;
  const int threads;
  const int thread;
  const uint64_t tag;
  /// The next stage with weights, and those of them to fetch while waiting.
  size_t nextReader = 0;
  std::span<const char> ahead;
  size_t bankBytes = 0;
};

Executor::Worker::Tasks Executor::Worker::getTasks(size_t index,
                                                   int owner) const {
  const Stage &stage = stages[index];
  uint64_t tasks =
      (stage.rows + stage.taskRows - 1) / stage.taskRows * stage.parts;
  // Stages round up and down in turn, which evens out a level.
  uint64_t phase = index % 2 == 0 ? threads - 1 : 0;
  uint64_t first = (tasks * owner + phase) / threads;
  return {first, (tasks * (owner + 1) + phase) / threads - first};
}

void Executor::Worker::perform(const Stage &stage, int64_t task) {
  int64_t row = task / stage.parts * stage.taskRows;
  stage.kernel(stage.arguments, row, std::min(row + stage.taskRows, stage.rows),
               task % stage.parts,
               executor.scratch.data() + thread * executor.scratchBytes);
}

/// Does what is unclaimed of `owner`'s run.
void Executor::Worker::drain(size_t index, int owner) {
  const Stage &stage = stages[index];
  Tasks tasks = getTasks(index, owner);
  if (tasks.count == 0)
    return;
  Run &run = executor.runs[owner][index];
  bool isTimed = !executor.times.empty();
  Clock::time_point start = isTimed ? Clock::now() : Clock::time_point();

  uint64_t done = 0;
  for (uint64_t seen = run.claimed; untag(seen) < tasks.count;) {
    // A claim waits for the last task's stores, so each takes half of the rest.
    uint64_t first = untag(seen);
    uint64_t count = std::max<uint64_t>((tasks.count - first) / 2, 1);
    if (!run.claimed.compare_exchange_weak(seen, tag + first + count))
      continue;
    for (uint64_t task = first; task < first + count; ++task)
      perform(stage, static_cast<int64_t>(tasks.first + task));
    seen = tag + first + count;
    done += count;
  }
  if (done == 0)
    return;
  if (isTimed)
    executor.times[thread * stages.size() + index] += Clock::now() - start;
  // Whoever did the whole run need not wait for its store.
  if (done == tasks.count) {
    run.done.store(tag + done, std::memory_order_release);
    return;
  }
  for (uint64_t seen = run.done;
       !run.done.compare_exchange_weak(seen, tag + untag(seen) + done);) {
  }
}

/// Aims at this thread's first weights from stage `index` on.
void Executor::Worker::lookAhead(size_t index) {
  // A fraction of any second-level cache, and more than a wait has time for.
  constexpr size_t kMostBytes = size_t{64} << 10;
  if (nextReader >= index)
    return;
  ahead = {};
  for (nextReader = index; nextReader < stages.size(); ++nextReader) {
    const Stage &stage = stages[nextReader];
    if (stage.weights.empty())
      continue;
    uint64_t part = getTasks(nextReader, thread).first % stage.parts;
    bankBytes = stage.weights.size() / kWeightBanks;
    ahead =
        stage.weights.first(bankBytes).subspan(bankBytes * part / stage.parts);
    ahead = ahead.first(std::min(ahead.size(), kMostBytes));
    return;
  }
}

/// Decoding is bound by memory, which would otherwise idle during a wait.
void Executor::Worker::await(size_t index, int owner) {
  constexpr size_t kLine = 64;
  constexpr size_t kBurst = 16 * kLine;
  // Its owner may be about to start a run, and has that run's data at hand.
  constexpr int kPatience = 2;
  uint64_t count = getTasks(index, owner).count;
  const Run &run = executor.runs[owner][index];
  Spinner spinner;
  for (int polls = 0; count > 0 && untag(run.done) < count; ++polls) {
    if (polls == kPatience)
      drain(index, owner);
    if (ahead.size() < kBurst) {
      spinner.waitForThread();
      continue;
    }
    // Loads start the hardware's prefetcher, which prefetch instructions do
    // not.
    for (size_t offset = 0; offset < kBurst; offset += kLine)
      for (size_t bank = 0; bank < kWeightBanks; ++bank)
        static_cast<void>(*static_cast<const volatile char *>(
            &ahead[offset] + bank * bankBytes));
    ahead = ahead.subspan(kBurst);
  }
}

void Executor::Worker::work() {
  [[maybe_unused]] FlushToZero mode;
  for (size_t begin = 0, end = 0; begin < stages.size(); begin = end) {
    for (; end < stages.size() && stages[end].level == stages[begin].level;
         ++end) {
      __builtin_prefetch(&executor.runs[thread][end + 1], 1);
      drain(end, thread);
    }
    lookAhead(end);
    for (int visits = 1; visits <= threads; ++visits)
      for (size_t index = end; index-- > begin;)
        await(index, (thread + visits) % threads);
  }
}

Executor::Executor(int threads, size_t mostStages, int64_t scratchBytes)
    : threads(threads), scratchBytes(scratchBytes),
      scratch(threads * scratchBytes) {
  for (int thread = 0; thread < threads; ++thread)
    runs.emplace_back(mostStages + 1);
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
      Worker(*this, thread, seen).work();
    --joined;
  }
}

void Executor::run(std::span<const Stage> step,
                   std::span<Clock::duration> busy) {
  stages = step;
  times.assign(busy.size() * threads, {});
  // A tag comes round again, and must not be found in a run that has lain idle.
  if (epoch == 0)
    for (std::vector<Run> &owned : runs)
      for (Run &run : owned)
        run.claimed = run.done = 0;

  uint32_t opened = ++epoch;
  epoch.notify_all();
  Worker(*this, 0, opened).work();
  ++epoch;
  for (Spinner spinner; joined != 0;)
    spinner.waitForThread();
  for (size_t index = 0; index < times.size(); ++index)
    busy[index % busy.size()] += times[index];
}
