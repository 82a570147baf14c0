//===- Recipe.h - What to quantize, and how -------------------------------===//

#ifndef RPTQ_QUANTIZE_RECIPE_H
#define RPTQ_QUANTIZE_RECIPE_H

#include "rptq/Dialect/RPTQ/IR/RPTQTypes.h"
#include "rptq/Support/Error.h"

namespace mlir::rptq {

/// The widths of a model's tensors.
struct Scheme {
  static Expected<Scheme> get(StringRef name);

  StringRef name;
  unsigned weightBits;
  unsigned activationBits;
};

/// A choice among the quantizer's steps.
struct Recipe {
  static Expected<Recipe> get(StringRef name);
  /// Rounds to nearest, and needs no calibration.
  static Recipe getPlain();

  StringRef name;
  /// Static scaling clusters channels by k-means on their ranges. Dynamic
  /// scaling sorts them by size and cuts equal clusters.
  Scaling scaling = Scaling::Dynamic;
  /// Centres the norms' outputs, and evens out and rotates each head.
  bool balances = false;
  /// Fits each layer to the float model's output before rounding it.
  bool corrects = false;
  /// Looks for the best clipping of each cluster of weights.
  bool clips = false;
  /// GPTQ's damping, as a share of the Hessian's mean diagonal.
  float damping = 0.01F;
  /// The width of the head and of a table tied to it; 0 leaves them in float.
  unsigned headBits = 0;
};

} // namespace mlir::rptq

#endif // RPTQ_QUANTIZE_RECIPE_H
