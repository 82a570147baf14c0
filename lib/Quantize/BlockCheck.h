//===- BlockCheck.h - Undo what harms a block -----------------------------===//

#ifndef RPTQ_LIB_QUANTIZE_BLOCKCHECK_H
#define RPTQ_LIB_QUANTIZE_BLOCKCHECK_H

#include "Quantizer.h"

namespace mlir::rptq {

/// As `quantizeBlock`, but never does worse than plain rounding on the held-out
/// samples: it then leaves out a step, or all of them, and notes that. The
/// block must not be the head's, and the task must have a survey's findings.
/// `onDone` hears null for work beyond the first try.
Expected<QuantizedBlock>
quantizeWithoutHarm(const BlockTask &task, const Recipe &recipe,
                    const Frontier &frontier,
                    function_ref<Error(Operation *)> onDone);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_BLOCKCHECK_H
