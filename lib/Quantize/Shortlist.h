//===- Shortlist.h - Which bits of a head most logits can do without ------===//

#ifndef RPTQ_LIB_QUANTIZE_SHORTLIST_H
#define RPTQ_LIB_QUANTIZE_SHORTLIST_H

#include "rptq/Model/Weight.h"

namespace mlir::rptq {

/// The shortlist for the quantized `head`, given `samples` of its input, or
/// null if none would save much and stay accurate.
ShortlistAttr chooseShortlist(LinearOp head, ArrayRef<Matrix> samples,
                              const TensorStore &store);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_SHORTLIST_H
