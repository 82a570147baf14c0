//===- Logits.cpp - The C API for sampling and scoring --------------------===//

#include "Distribution.h"
#include "rptq/Runtime/Errors.h"

#include <algorithm>
#include <random>

using namespace rptq_runtime;

struct rptq_sampler { // NOLINT(readability-identifier-naming)
  int32_t sample(Logits logits) {
    if (temperature == 0)
      return findLikeliest(logits);
    model.set(logits, temperature);
    // A token is inside top-p if those likelier than it fall short of that. If
    // not, it is drawn again from those, so nothing is sorted.
    for (double mass = topP * model.sum;;) {
      int32_t token = model.pick(std::generate_canonical<double, 53>(random));
      if (topP == 1)
        return token;
      model.keepAbove(model.weights[token]);
      if (model.sum < mass)
        return token;
    }
  }

  float temperature;
  double topP;
  std::mt19937_64 random;
  Distribution model = {};
};

int rptq_sampler_open(float temperature, float topP, uint64_t seed,
                      rptq_sampler **sampler) {
  return guard([&] {
    if (!std::isfinite(temperature) || temperature < 0)
      fail("the temperature is {}, but must be 0 or more", temperature);
    if (std::isnan(topP) || topP <= 0 || topP > 1)
      fail("top-p is {}, but must be above 0 and at most 1", topP);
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

int rptq_score(const float *logits, const int32_t *targets, int64_t rows,
               int64_t width, double *logProbabilities, int32_t *likeliest) {
  return guard([&] {
    Distribution model;
    for (int64_t i = 0; i < rows; ++i) {
      if (targets[i] < 0 || targets[i] >= width)
        fail("token {} is outside 0 to {}", targets[i], width - 1);
      Logits row(logits + i * width, width);
      model.set(row);
      logProbabilities[i] = row[targets[i]] - model.getLogNormalizer();
      likeliest[i] = model.likeliest;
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
      *sum += gap / p.sum - p.getLogNormalizer() + q.getLogNormalizer();
    }
  });
}
