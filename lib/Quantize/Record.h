//===- Record.h - What the quantizer saw, for a report --------------------===//

#ifndef RPTQ_LIB_QUANTIZE_RECORD_H
#define RPTQ_LIB_QUANTIZE_RECORD_H

#include "Sites.h"
#include "rptq/Support/Json.h"

namespace mlir::rptq {

/// Adds the ranges and clusters of the result of `producer` to "sites".
/// `samples` are in the plan's order.
void recordSite(Json &record, Operation *producer, Site site,
                const SitePlan &plan, ArrayRef<Matrix> samples);

/// Adds to "errors" how far the quantized model's result of `op` is from the
/// float model's, relative to that.
void recordError(Json &record, Operation *op, const Matrix &exact,
                 const Matrix &rounded);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_RECORD_H
