//===- Allotment.h - Spend bits where they help most ----------------------===//

#ifndef RPTQ_LIB_QUANTIZE_ALLOTMENT_H
#define RPTQ_LIB_QUANTIZE_ALLOTMENT_H

#include "Layers.h"
#include "rptq/Support/TensorStore.h"

namespace mlir::rptq {

/// Widths for the weights of the blocks' linear layers and for the keys of
/// their attentions, where the scheme asks for fewer than 8 bits and does not
/// name the layer. Keys average what it asks, and weights with their scales at
/// most 0.4 bits more.
///
/// `weights` has the findings of a survey. Without them, all layers count as
/// equally sensitive, which gives about the same size.
DenseMap<Operation *, unsigned> allotBits(Block &body, const Scheme &scheme,
                                          const TensorStore &weights);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_ALLOTMENT_H
