//===- Passes.h - Passes on the RPTQ dialect ------------------------------===//

#ifndef RPTQ_DIALECT_RPTQ_TRANSFORMS_PASSES_H
#define RPTQ_DIALECT_RPTQ_TRANSFORMS_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::rptq {

/// What `-rptq-verify-orders` does, for the ops inside `root`.
LogicalResult verifyOrders(Operation *root);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "rptq/Dialect/RPTQ/Transforms/Passes.h.inc"

} // namespace mlir::rptq

#endif // RPTQ_DIALECT_RPTQ_TRANSFORMS_PASSES_H
