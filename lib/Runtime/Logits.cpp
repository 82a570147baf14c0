//===- Logits.cpp - The C API for sampling and scoring --------------------===//

#include "rptq/Runtime/Engine.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

using namespace rptq_runtime;

using Logits = std::span<const float>;

static float findLargest(Logits logits) {
  if (logits.empty())
    fail("there are no logits");
  // With a negative's other bits flipped, floats order as integers do, and a
  // loop over those is vectorized. Flipping again undoes it.
  auto flip = [](int32_t bits) { return bits ^ ((bits >> 31) & INT32_MAX); };
  int32_t top = INT32_MIN;
  int faults = 0;
  for (float logit : logits) {
    top = std::max(top, flip(std::bit_cast<int32_t>(logit)));
    faults |= std::isnan(logit);
  }
  auto largest = std::bit_cast<float>(flip(top));
  if (faults != 0 || !std::isfinite(largest))
    fail("the logits hold NaN or infinity");
  return largest;
}

static int32_t findToken(Logits logits, float logit) {
  return static_cast<int32_t>(std::ranges::find(logits, logit) -
                              logits.begin());
}

/// Sets `weights` to `exp((logit - largest) / temperature)`, and returns their
/// sum.
static double exponentiate(Logits logits, float largest, float temperature,
                           std::vector<float> &weights) {
  // Below this, exp() is slow and the result is too small to matter.
  constexpr float kLeastExponent = -80;
  weights.resize(logits.size());
  for (size_t i = 0; i < logits.size(); ++i)
    weights[i] =
        std::exp(std::max((logits[i] - largest) / temperature, kLeastExponent));
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (size_t i = 0; i < logits.size(); ++i)
    sum += weights[i];
  return sum;
}

struct rptq_sampler { // NOLINT(readability-identifier-naming)
  int32_t sample(Logits logits) {
    float largest = findLargest(logits);
    if (temperature == 0)
      return findToken(logits, largest);
    double sum = exponentiate(logits, largest, temperature, weights);
    if (topP < 1)
      sum = keepLikeliest(sum);
    double left = sum * std::generate_canonical<double, 53>(random);
    int32_t token = 0;
    for (int32_t i = 0; i < std::ssize(weights) && left >= 0; ++i) {
      // Should rounding leave something over, the last possible token gets it.
      token = weights[i] > 0 ? i : token;
      left -= weights[i];
    }
    return token;
  }

  /// Zeroes all weights but the fewest that reach `topP`, and returns their
  /// sum.
  double keepLikeliest(double sum) {
    // All the weights below this together are less than what is dropped.
    double least = sum * (1 - topP) / static_cast<double>(weights.size());
    heap.clear();
    for (int32_t i = 0; i < std::ssize(weights); ++i)
      if (weights[i] >= least)
        heap.emplace_back(weights[i], i);
    std::ranges::make_heap(heap);
    std::ranges::fill(weights, 0);

    double kept = 0;
    for (; !heap.empty() && kept < topP * sum; heap.pop_back()) {
      std::ranges::pop_heap(heap);
      kept += weights[heap.back().second] = heap.back().first;
    }
    return kept;
  }

  float temperature;
  double topP;
  std::mt19937_64 random;
  std::vector<float> weights = {};
  std::vector<std::pair<float, int32_t>> heap = {};
};

int rptq_sampler_open(float temperature, float topP, uint64_t seed,
                      rptq_sampler **sampler) {
  return guard([&] {
    if (!std::isfinite(temperature) || temperature < 0)
      fail("the temperature is ", temperature, ", but must be 0 or more");
    if (std::isnan(topP) || topP <= 0 || topP > 1)
      fail("top-p is ", topP, ", but must be above 0 and at most 1");
    *sampler = new rptq_sampler{temperature, topP, std::mt19937_64(seed)};
  });
}

void rptq_sampler_close(rptq_sampler *sampler) { delete sampler; }

int rptq_sample(rptq_sampler *sampler, const float *logits, int64_t count,
                int32_t *token) {
  return guard([&] {
    *token = sampler->sample(Logits(logits, std::max<int64_t>(count, 0)));
  });
}

namespace {
struct Distribution {
  void set(Logits row) {
    largest = findLargest(row);
    sum = exponentiate(row, largest, 1, weights);
    logNormalizer = largest + std::log(sum);
  }

  std::vector<float> weights;
  float largest = 0;
  double sum = 0;
  /// A logit less this is a log-probability.
  double logNormalizer = 0;
};
} // namespace

int rptq_score(const float *logits, const int32_t *targets, int64_t rows,
               int64_t width, double *logProbabilities, int32_t *likeliest) {
  return guard([&] {
    Distribution model;
    for (int64_t i = 0; i < rows; ++i) {
      if (targets[i] < 0 || targets[i] >= width)
        fail("token ", targets[i], " is outside 0 to ", width - 1);
      Logits row(logits + i * width, width);
      model.set(row);
      logProbabilities[i] = row[targets[i]] - model.logNormalizer;
      likeliest[i] = findToken(row, model.largest);
    }
  });
}

int rptq_divergence(const float *reference, const float *logits, int64_t rows,
                    int64_t width, double *sum) {
  return guard([&] {
    *sum = 0;
    Distribution p;
    Distribution q;
    for (int64_t i = 0; i < rows; ++i, reference += width, logits += width) {
      p.set(Logits(reference, width));
      q.set(Logits(logits, width));
      double gap = 0;
#pragma omp simd reduction(+ : gap)
      for (int64_t j = 0; j < width; ++j)
        gap += double{p.weights[j]} * (reference[j] - logits[j]);
      *sum += gap / p.sum - p.logNormalizer + q.logNormalizer;
    }
  });
}
