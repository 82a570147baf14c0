//===- Estimate.h - What quantizing will take -----------------------------===//

#ifndef RPTQ_QUANTIZE_ESTIMATE_H
#define RPTQ_QUANTIZE_ESTIMATE_H

#include "rptq/Dialect/RPTQ/IR/ModelSignature.h"
#include "rptq/Quantize/Recipe.h"

namespace mlir::rptq {

/// The floating-point operations of quantizing `op` on so many tokens.
double countFlops(Operation *op, const Recipe &recipe, int64_t tokens);

struct Estimate {
  static Estimate get(const ModelSignature &model, const Scheme &scheme,
                      const Recipe &recipe, int64_t tokens);

  /// The most at any time, in bytes.
  double memory = 0;
  double disk = 0;
  /// At the speed that a short matrix product has just shown.
  double seconds = 0;
};

} // namespace mlir::rptq

#endif // RPTQ_QUANTIZE_ESTIMATE_H
