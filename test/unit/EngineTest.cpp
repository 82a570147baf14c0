//===- EngineTest.cpp - One model, used from several threads --------------===//
//
// These matter most under ThreadSanitizer, which sees a race even when the
// results are right.
//
//===----------------------------------------------------------------------===//

#include "rptq/Runtime/Handles.h"

#include <gtest/gtest.h>

#include <future>
#include <map>
#include <ranges>
#include <thread>

using namespace rptq_runtime;
using Tokens = std::vector<int32_t>;

static constexpr int kCallers = 4;

namespace {
struct SharedModel : testing::Test {
  void SetUp() override {
#ifndef __x86_64__
    GTEST_SKIP() << "the stored code is for x86-64";
#endif
    model = openHandle<rptq_model>(rptq_model_open,
                                   RPTQ_STORED "/v1/opt-best-w4a8/out",
                                   /*threads=*/3)
                .value();
  }

  /// Each caller's is longer than a page of the cache.
  static Tokens getPrompt(int caller) {
    return std::views::iota(0, 65 + caller) |
           std::views::transform([&](int i) { return i * (caller + 1) % 60; }) |
           std::ranges::to<Tokens>();
  }

  /// The logits of the last token, which is fed twice.
  std::vector<float> score(int caller) const {
    Tokens prompt = getPrompt(caller);
    auto sequence =
        openHandle<rptq_sequence>(rptq_sequence_open, model.get()).value();
    std::vector<float> logits(rptq_model_shape(model.get()).output_width);
    rptq_request request = {sequence.get(), prompt.data(), std::ssize(prompt),
                            0};
    EXPECT_EQ(rptq_forward(model.get(), &request, 1, logits.data()), 0);
    EXPECT_EQ(rptq_sequence_truncate(sequence.get(), request.rows - 1), 0);
    request = {sequence.get(), &prompt.back(), 1, 1};
    EXPECT_EQ(rptq_forward(model.get(), &request, 1, logits.data()), 0);
    return logits;
  }

  static void add(rptq_batch *batch, int id, int64_t tokens) {
    Tokens prompt = getPrompt(id);
    rptq_job job = {.id = id,
                    .prompt = prompt.data(),
                    .prompt_length = std::ssize(prompt),
                    .max_tokens = tokens,
                    .top_p = 1};
    EXPECT_EQ(rptq_batch_add(batch, &job), 0);
  }

  /// Runs until the job of every caller has ended, and gives their tokens.
  static std::map<int64_t, Tokens> finish(rptq_batch *batch) {
    std::map<int64_t, Tokens> written;
    for (int ended = 0; ended < kCallers;) {
      const rptq_event *events = nullptr;
      int64_t count = 0;
      if (rptq_batch_run(batch, 0, &events, &count) != 0)
        throw std::runtime_error(rptq_last_error());
      for (const rptq_event &event : std::span(events, count)) {
        if (event.job >= kCallers)
          continue;
        if (event.kind == RPTQ_NEW_TOKEN)
          written[event.job].push_back(event.token);
        else
          ++ended;
      }
    }
    return written;
  }

  Handle<rptq_model> model;
};

TEST_F(SharedModel, GivesEachCallerItsOwnLogits) {
  std::array<std::future<void>, kCallers> callers;
  for (int caller = 0; caller < kCallers; ++caller)
    callers[caller] =
        std::async(std::launch::async, [this, caller, alone = score(caller)] {
          for (int round = 0; round < 20; ++round)
            EXPECT_EQ(score(caller), alone);
        });
}

TEST_F(SharedModel, TakesAndDropsJobsWhileABatchRuns) {
  constexpr int64_t kTokens = 30;
  auto batch = openHandle<rptq_batch>(rptq_batch_open, model.get(), 3).value();
  for (int caller = 0; caller < kCallers; ++caller)
    add(batch.get(), caller, kTokens);
  std::map<int64_t, Tokens> alone = finish(batch.get());
  ASSERT_FALSE(alone.empty());

  std::array<std::jthread, kCallers> callers;
  for (int caller = 0; caller < kCallers; ++caller)
    callers[caller] = std::jthread([&, caller] {
      add(batch.get(), kCallers + caller, kTokens);
      add(batch.get(), caller, kTokens);
      score(caller);
      EXPECT_EQ(rptq_batch_cancel(batch.get(), kCallers + caller), 0);
    });
  EXPECT_EQ(finish(batch.get()), alone);
}

} // namespace
