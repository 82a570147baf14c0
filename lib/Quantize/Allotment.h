//===- Allotment.h - Spend bits where they help most ----------------------===//

#ifndef RPTQ_LIB_QUANTIZE_ALLOTMENT_H
#define RPTQ_LIB_QUANTIZE_ALLOTMENT_H

#include "Layers.h"
#include "rptq/Support/TensorStore.h"

namespace mlir::rptq {

/// Gives a width to the weights of each layer in a block that the scheme does
/// not name. Together, and with their scales, they stay within 0.4 bits of what
/// the scheme asks. `weights` has the findings of a survey; without them, all
/// layers count as equally sensitive, which gives about the same size.
DenseMap<Operation *, unsigned> allotBits(Block &body, const Scheme &scheme,
                                          const TensorStore &weights);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_ALLOTMENT_H
