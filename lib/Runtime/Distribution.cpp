//===- Distribution.cpp - The probabilities that logits stand for ---------===//

#include "Distribution.h"

#include "rptq/Runtime/Errors.h"
#include "rptq/Support/WideVectors.h"

#include <algorithm>
#include <bit>
#include <numbers>

using namespace rptq_runtime;

static constexpr size_t kRun = 512;

template <typename T>
static std::span<T> getRun(std::span<T> all, size_t index) {
  return all.subspan(index * kRun, std::min(kRun, all.size() - index * kRun));
}

/// NaN if any is.
RPTQ_WIDEST_VECTORS static float findLargest(Logits logits) {
  // With a negative's other bits flipped, floats order as integers do, and a
  // loop over those is vectorized. Flipping again undoes it.
  auto flip = [](int32_t bits) { return bits ^ ((bits >> 31) & INT32_MAX); };
  int32_t top = INT32_MIN;
  int32_t magnitude = 0;
  for (float logit : logits) {
    top = std::max(top, flip(std::bit_cast<int32_t>(logit)));
    magnitude = std::max(magnitude, std::bit_cast<int32_t>(std::abs(logit)));
  }
  return std::isnan(std::bit_cast<float>(magnitude))
             ? NAN
             : std::bit_cast<float>(flip(top));
}

int32_t rptq_runtime::findLikeliest(Logits logits) {
  if (logits.empty())
    fail("there are no logits");
  float largest = -HUGE_VALF;
  size_t best = 0;
  for (size_t run = 0; run * kRun < logits.size() && !std::isnan(largest);
       ++run) {
    float own = findLargest(getRun(logits, run));
    if (std::isnan(own) || own > largest)
      std::tie(largest, best) = std::pair(own, run);
  }
  if (!std::isfinite(largest))
    fail("the logits hold NaN or infinity");
  return static_cast<int32_t>(
      std::ranges::find(logits.subspan(best * kRun), largest) - logits.begin());
}

/// Sets `weights` to `2^((logit - largest) * factor)`, and returns their sum.
RPTQ_WIDEST_VECTORS static float exponentiate(Logits logits, float largest,
                                              float factor, float *weights) {
  // Adding this leaves the nearest integer, as an exponent, in the lowest bits.
  constexpr float kShifter = 0x1.8p23F + 127;
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (size_t i = 0; i < logits.size(); ++i) {
    float exponent = (logits[i] - largest) * factor;
    exponent = exponent < -127 ? -127 : exponent;
    float shifted = exponent + kShifter;
    float x = (exponent - (shifted - kShifter)) * std::numbers::ln2_v<float>;
    float series =
        1 +
        x * (1 +
             x * (1.0F / 2 +
                  x * (1.0F / 6 +
                       x * (1.0F / 24 + x * (1.0F / 120 + x * (1.0F / 720))))));
    weights[i] =
        series * std::bit_cast<float>(std::bit_cast<uint32_t>(shifted) << 23);
    sum += weights[i];
  }
  return sum;
}

void Distribution::set(Logits logits, float temperature) {
  likeliest = findLikeliest(logits);
  largest = logits[likeliest];
  // Finite, or the likeliest would get zero times infinity.
  float factor = std::min(std::numbers::log2e_v<float> / temperature,
                          std::numeric_limits<float>::max());
  weights.resize(logits.size());
  runSums.clear();
  sum = 0;
  for (size_t run = 0; run * kRun < logits.size(); ++run)
    sum += runSums.emplace_back(exponentiate(getRun(logits, run), largest,
                                             factor, &weights[run * kRun]));
}

int32_t Distribution::pick(double share) const {
  double left = share * sum;
  // Should rounding leave something over, the last that is possible gets it.
  auto walk = [&](std::span<const float> terms) {
    size_t last = 0;
    for (size_t i = 0; i < terms.size(); ++i) {
      if (left < terms[i])
        return i;
      last = terms[i] > 0 ? i : last;
      left -= terms[i];
    }
    return last;
  };
  size_t run = walk(runSums);
  return static_cast<int32_t>(run * kRun +
                              walk(getRun(std::span(weights), run)));
}

/// Returns the sum of what is left.
RPTQ_WIDEST_VECTORS static float zeroUpTo(float least,
                                          std::span<float> weights) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (size_t i = 0; i < weights.size(); ++i) {
    weights[i] = weights[i] > least ? weights[i] : 0;
    sum += weights[i];
  }
  return sum;
}

void Distribution::keepAbove(float least) {
  sum = 0;
  for (size_t run = 0; run < runSums.size(); ++run)
    sum += runSums[run] = zeroUpTo(least, getRun(std::span(weights), run));
}
