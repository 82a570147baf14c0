//===- Quantize.h - Float IR to quantized IR ------------------------------===//

#ifndef RPTQ_QUANTIZE_QUANTIZE_H
#define RPTQ_QUANTIZE_QUANTIZE_H

#include "rptq/Model/Model.h"
#include "rptq/Quantize/Calibration.h"
#include "rptq/Quantize/Recipe.h"
#include "rptq/Support/Progress.h"

namespace mlir::rptq {

class Journal;

/// Quantizes an imported model whose weights have been verified. The result has
/// an explicit `rptq.reorder` and `rptq.quantize` at each site. The same inputs
/// give the same bytes. Samples of one kind have one length. With none, weights
/// are rounded to nearest; with no weights either, the result has only the
/// types.
///
/// With a `journal`, each finished block goes there and leaves memory, and work
/// starts after the blocks that it has. A recipe that surveys samples needs
/// one.
Expected<Model> quantize(const Model &model, const Scheme &scheme,
                         Recipe recipe, const Samples &samples, uint64_t seed,
                         const ProgressFn &listener = {},
                         Journal *journal = nullptr);

/// What a float or quantized model gives for each of `samples`, with one op's
/// weights in memory at a time. It is one unit of `progress`. Fails, and names
/// the layer, if an activation is not finite.
Expected<std::vector<Matrix>>
computeLogits(const Model &model, ArrayRef<Tokens> samples, Progress &progress);

} // namespace mlir::rptq

#endif // RPTQ_QUANTIZE_QUANTIZE_H
