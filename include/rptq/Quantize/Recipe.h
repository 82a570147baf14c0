//===- Recipe.h - Choices among the quantizer's steps ---------------------===//

#ifndef RPTQ_QUANTIZE_RECIPE_H
#define RPTQ_QUANTIZE_RECIPE_H

#include "rptq/Quantize/Scheme.h"

namespace mlir::rptq {

/// How the channels at a site are put in order and cut into clusters.
enum class Grouping : uint8_t {
  /// Sorted by size, in equal clusters of a width that suits the kernels.
  /// Scales are computed for each token.
  BySize,
  // With the rest, scales are static.
  /// Ragged clusters, by k-means on the channels' ranges.
  KMeans,
  /// Sorted by range, in equal clusters.
  ByRange,
  /// One scale for the whole tensor.
  Whole,
};

/// The paper's R1 to R5.
enum class Site : uint8_t { AttentionNorm, Scores, Values, FFNNorm, Hidden };

struct Recipe {
  /// `clusters` is a number for each site, as in "32,4,4,32,32", and `reorders`
  /// names the sites that are reordered, as in "1245", or is "none". Either may
  /// be empty, for the recipe's own.
  static Expected<Recipe> get(StringRef name, StringRef clusters = {},
                              StringRef reorders = {});
  /// `rtn`: rounds to nearest, and needs no calibration.
  static Recipe getPlain();

  /// This recipe less each step that can do harm, by the step's name.
  std::vector<std::pair<StringRef, Recipe>> leaveOutEachStep() const;

  /// The width of the blocks on the diagonal that stand for the Hessian of a
  /// layer with so many `columns`, calibrated on so many `tokens`.
  int64_t getHessianWidth(int64_t columns, int64_t tokens) const;

  bool isStatic() const { return grouping != Grouping::BySize; }

  std::string name;
  Grouping grouping = Grouping::BySize;
  /// By site, for k-means and ranges. R2 and R3 have so many in each head.
  std::array<int64_t, 5> clusters = {32, 4, 4, 32, 32};
  /// By site. One that is not reordered is cut into equal clusters as it lies.
  std::array<bool, 5> reorders = {true, true, true, true, true};
  /// Looks at samples. Otherwise channels keep their order, and weights are
  /// rounded to nearest.
  bool calibrates = true;
  /// Moves half of each norm's range into the weights, as SmoothQuant does.
  bool smooths = false;
  /// Finds which errors the model's output feels, by token and by channel, and
  /// has the other steps avoid those.
  bool surveys = false;
  /// Gives layers different widths, within a budget.
  bool allots = false;
  /// Makes the float weights easier to round. This needs a survey.
  bool balances = false;
  /// Fits each layer to the float model's output before rounding it.
  bool corrects = false;
  /// Looks for the best clipping of each cluster of weights.
  bool clips = false;
  /// Lets the head estimate the logits of unlikely tokens.
  bool shortlists = false;
  /// Gives up what does worse than plain rounding on held-out samples, in each
  /// block and in the whole model. This needs a survey.
  bool undoesHarm = false;
  /// Lets the products of calibration round their operands to bfloat16, in
  /// layers whose own rounding is far coarser.
  bool usesBFloat16 = false;
  /// Cuts a Hessian that has more columns than tokens into blocks. So few
  /// tokens say little of the rest, which would take most of the time and
  /// memory.
  bool splitsHessians = false;
  /// How many samples to calibrate on, unless the user says.
  int64_t samples = 32;
  /// GPTQ's damping, as a share of the Hessian's mean diagonal.
  float damping = 0.01F;
  /// Each entry of that diagonal also grows by this share of itself, times the
  /// Hessian's columns over the tokens that it is summed from.
  float shrinkage = 0;
  /// The width of the head and of the table of tokens, or 8 where the scheme's
  /// weights have that or more.
  unsigned headBits = kFloatBits;
};

} // namespace mlir::rptq

#endif // RPTQ_QUANTIZE_RECIPE_H
