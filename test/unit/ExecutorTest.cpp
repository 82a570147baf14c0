//===- ExecutorTest.cpp - Tasks on threads --------------------------------===//

#include "Runtime/CPU/Executor.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

using namespace rptq_runtime;

static constexpr int64_t kRows = 13;
static constexpr int64_t kParts = 5;
using Cells = std::array<int64_t, kRows * kParts>;

/// Adds one more than the least cell of the stage before, so that a task that
/// runs early, twice or never changes the end result.
static void countUp(void *const *arguments, int64_t firstRow, int64_t endRow,
                    int64_t part, void *) {
  int64_t least = std::ranges::min(*static_cast<Cells *>(arguments[0]));
  for (int64_t row = firstRow; row < endRow; ++row)
    (*static_cast<Cells *>(arguments[1]))[row * kParts + part] += least + 1;
}

TEST(Executor, RunsEachTaskOnceAndStagesInOrder) {
  constexpr int64_t kStages = 20;
  for (int threads : {1, 2, 7}) {
    Executor executor(threads, kStages, /*scratchBytes=*/64);
    for (int step = 0; step < 200; ++step) {
      std::vector<Cells> cells(kStages + 1);
      std::vector<void *> arguments;
      arguments.reserve(cells.size());
      for (Cells &each : cells)
        arguments.push_back(&each);
      std::vector<Stage> stages;
      stages.reserve(kStages);
      for (int64_t i = 0; i < kStages; ++i)
        stages.push_back({countUp, &arguments[i], kParts, kRows, 1 + i, i});

      executor.run(stages);
      for (int64_t i = 0; i <= kStages; ++i)
        ASSERT_EQ(std::ranges::count(cells[i], i), kRows * kParts);
    }
  }
}

TEST(Executor, FinishesAllStagesOfALevelFirst) {
  for (int threads : {2, 5}) {
    Executor executor(threads, /*mostStages=*/4, /*scratchBytes=*/64);
    for (int step = 0; step < 200; ++step) {
      std::array<Cells, 5> cells = {};
      // Two chains of two stages.
      std::array<void *, 6> arguments = {cells.data(), &cells[1], &cells[2],
                                         cells.data(), &cells[3], &cells[4]};
      auto stage = [&](int first, int level) {
        return Stage{countUp, &arguments[first], kParts,
                     kRows,   1 + step % 7,      level};
      };
      executor.run(
          std::array{stage(0, 0), stage(3, 0), stage(4, 1), stage(1, 1)});
      ASSERT_EQ(std::ranges::count(cells[2], 2), kRows * kParts);
      ASSERT_EQ(std::ranges::count(cells[4], 2), kRows * kParts);
    }
  }
}
