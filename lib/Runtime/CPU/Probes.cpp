//===- Probes.cpp - Time the kernels that measure the machine -------------===//

#include "Probes.h"

#include <cstring>

using namespace rptq_runtime;

/// Many times what a last-level cache holds of a thread's share.
static int64_t countRows(const Executor &executor) {
  return std::min<int64_t>(int64_t{48} * executor.threads, 256);
}

/// Rows a second. Each trial runs one of the kernel's parts on all rows.
static double findBestRate(Executor &executor, KernelFn *kernel, void *data) {
  struct Trial {
    KernelFn *kernel;
    void *data;
    int64_t part;
  };
  auto runPart = [](void *const *arguments, int64_t first, int64_t end, int64_t,
                    void *scratch) {
    const auto *trial = static_cast<const Trial *>(*arguments);
    trial->kernel(&trial->data, first, end, trial->part, scratch);
  };

  auto best = Executor::Clock::duration::max();
  for (int64_t index = 0; index < 4 * kProbeParts; ++index) {
    Trial trial = {kernel, data, index % kProbeParts};
    void *argument = &trial;
    Stage stage = {runPart,        &argument,  /*parts=*/1, countRows(executor),
                   /*taskRows=*/1, /*level=*/0};
    auto start = Executor::Clock::now();
    executor.run({&stage, 1});
    best = std::min(best, Executor::Clock::now() - start);
  }
  return static_cast<double>(countRows(executor)) /
         std::chrono::duration<double>(best).count();
}

double rptq_runtime::probeArithmetic(Executor &executor, KernelFn *kernel) {
  Region zeros(kHugePage);
  return findBestRate(executor, kernel, zeros.data()) * kProbeMultiplyAdds;
}

double rptq_runtime::probeMemory(Executor &executor, KernelFn *kernel) {
  int64_t bytes = countRows(executor) * kProbeBytes;
  Region memory(bytes);
  // Until it is written, every page is the same one.
  std::memset(memory.data(), 1, bytes);
  return findBestRate(executor, kernel, memory.data()) * kProbeBytes;
}
