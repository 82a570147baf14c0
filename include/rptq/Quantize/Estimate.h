//===- Estimate.h - What quantizing will take -----------------------------===//

#ifndef RPTQ_QUANTIZE_ESTIMATE_H
#define RPTQ_QUANTIZE_ESTIMATE_H

#include "rptq/Dialect/RPTQ/IR/ModelSignature.h"
#include "rptq/Quantize/Recipe.h"

namespace mlir::rptq {

/// The floating-point operations of quantizing `op` on so many tokens.
double countFlops(Operation *op, const Recipe &recipe, int64_t tokens);

/// The width of the copy of `model` that writes samples. A large model writes
/// well at 4 bits, and then does so on any machine that could run it.
unsigned getWriterBits(const ModelSignature &model);
double countWriterBytes(const ModelSignature &model);

/// How many samples of `length` tokens that copy writes at once, given the
/// bytes that are `available` for their caches.
int64_t getWriterBatch(const ModelSignature &model, int64_t length,
                       int64_t available);

struct Estimate {
  static Estimate get(const ModelSignature &model, const Scheme &scheme,
                      const Recipe &recipe, int64_t samples,
                      bool writesSamples);

  /// Times short matrix products, to turn the work into seconds.
  double measureSeconds() const;

  /// The most at any time, in bytes.
  double memory = 0;
  double disk = 0;
  /// Operations of products that are in float32, and of those that may be in
  /// bfloat16. Other work is counted as the float32 that takes as long.
  double exactFlops = 0;
  double roughFlops = 0;
};

} // namespace mlir::rptq

#endif // RPTQ_QUANTIZE_ESTIMATE_H
