//===- Distribution.h - The probabilities that logits stand for -----------===//

#ifndef RPTQ_LIB_RUNTIME_DISTRIBUTION_H
#define RPTQ_LIB_RUNTIME_DISTRIBUTION_H

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

namespace rptq_runtime {

using Logits = std::span<const float>;

/// The first token with the largest logit. Fails on NaN or infinity.
int32_t findLikeliest(Logits logits);

struct Distribution {
  void set(Logits logits, float temperature = 1);

  /// At a temperature of 1, a logit less this is a log-probability.
  double getLogNormalizer() const { return largest + std::log(sum); }
  /// The token at which the running sum of weights passes `share` of their sum.
  int32_t pick(double share) const;
  /// Zeroes every weight up to `least`.
  void keepAbove(float least);

  /// `exp((logit - largest) / temperature)`
  std::vector<float> weights;
  /// Of runs of the weights, so that picking skips most of them.
  std::vector<float> runSums;
  double sum = 0;
  float largest = 0;
  int32_t likeliest = 0;
};

} // namespace rptq_runtime

#endif // RPTQ_LIB_RUNTIME_DISTRIBUTION_H
