//===- CAPITest.cpp - Sampling and scoring --------------------------------===//

#include "rptq/Runtime/Handles.h"

#include <gtest/gtest.h>

#include <cmath>
#include <utility>

using namespace rptq_runtime;

extern "C" int32_t sampleGreedilyFromC(const float *logits, int64_t count);

static std::vector<float> toLogits(std::vector<float> probabilities) {
  for (float &value : probabilities)
    value = std::log(value) - 100;
  return probabilities;
}

static void expectShares(float temperature, float topP,
                         const std::vector<double> &expected) {
  constexpr int kDraws = 20000;
  // Far apart, among tokens that have no chance.
  constexpr int32_t kGap = 400;
  std::vector<float> logits(3 * kGap + 1, -HUGE_VALF);
  for (size_t next = 0; float logit : toLogits({0.1F, 0.5F, 0.15F, 0.25F}))
    logits[std::exchange(next, next + kGap)] = logit;
  auto sampler =
      openHandle<rptq_sampler>(rptq_sampler_open, temperature, topP, 7).value();
  std::vector<double> shares(expected.size());
  for (int draw = 0; draw < kDraws; ++draw) {
    int32_t token = 0;
    ASSERT_EQ(
        rptq_sample(sampler.get(), logits.data(), std::ssize(logits), &token),
        0);
    ASSERT_EQ(token % kGap, 0);
    shares[token / kGap] += 1.0 / kDraws;
  }
  // Four standard errors, and none for a token that is ruled out.
  for (size_t i = 0; i < shares.size(); ++i)
    EXPECT_NEAR(shares[i], expected[i], 4 * std::sqrt(expected[i] / kDraws));
}

TEST(Sampler, FollowsTheProbabilities) {
  expectShares(1, 1, {0.1, 0.5, 0.15, 0.25});
}

TEST(Sampler, HalfTheTemperatureSquaresThem) {
  expectShares(0.5F, 1,
               {0.01 / 0.345, 0.25 / 0.345, 0.0225 / 0.345, 0.0625 / 0.345});
}

TEST(Sampler, TopPKeepsTheFewestThatReachIt) {
  expectShares(1, 0.7F, {0, 2.0 / 3, 0, 1.0 / 3});
  expectShares(1, 0.01F, {0, 1, 0, 0});
}

TEST(Sampler, GreedyTakesTheFirstOfTheLargest) {
  std::vector<float> logits = {-3, 2, 2, 5};
  EXPECT_EQ(sampleGreedilyFromC(logits.data(), 4), 3);
  EXPECT_EQ(sampleGreedilyFromC(logits.data(), 3), 1);
}

TEST(Sampler, RefusesNaN) {
  std::vector<float> logits = {1, NAN, 0};
  EXPECT_EQ(sampleGreedilyFromC(logits.data(), 3), -1);
  EXPECT_STREQ(rptq_last_error(), "the logits hold NaN or infinity");
}

TEST(Scoring, MatchesTheFormulas) {
  std::vector<float> p = toLogits({0.5F, 0.5F, 0.9F, 0.1F});
  std::vector<float> q = toLogits({0.25F, 0.75F, 0.9F, 0.1F});
  std::vector<int32_t> targets = {0, 0};
  std::vector<double> scores(2);
  std::vector<int32_t> likeliest(2);
  ASSERT_EQ(rptq_score(q.data(), targets.data(), 2, 2, scores.data(),
                       likeliest.data()),
            0);
  EXPECT_NEAR(scores[0], std::log(0.25), 1e-5);
  EXPECT_NEAR(scores[1], std::log(0.9), 1e-5);
  EXPECT_EQ(likeliest, (std::vector{1, 0}));
  double sum = 0;
  ASSERT_EQ(rptq_divergence(p.data(), q.data(), 2, 2, &sum), 0);
  EXPECT_NEAR(sum, 0.5 * std::log(2) + 0.5 * std::log(2.0 / 3), 1e-5);
}
