//===- Layers.h - What the ops of an imported model are for ---------------===//

#ifndef RPTQ_LIB_QUANTIZE_LAYERS_H
#define RPTQ_LIB_QUANTIZE_LAYERS_H

#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"
#include "rptq/Quantize/Recipe.h"

namespace mlir::rptq {

/// The name that the importer gave `op`.
StringRef getLayerName(Operation *op);

/// The name of the parameter that `weight` is.
inline std::string getParameterName(Value weight) {
  return weight.getDefiningOp<ParameterOp>().getName().str();
}

/// Whether `op` gives the model's result. A head's is too large to keep for all
/// samples, and nothing needs it.
inline bool isHead(Operation *op) {
  return llvm::any_of(op->getUsers(), llvm::IsaPred<func::ReturnOp>);
}

/// Whether `op` looks tokens up in a table that no head shares.
bool isOwnTokenTable(Operation *op);

/// The attention whose query, key or value `op` makes, if any.
AttentionOp getFedAttention(Operation *op);

Site getInputSite(LinearOp op);
Role getInputRole(LinearOp op);

/// A block ends with the second residual add after its attention, where only
/// the residual stream is live. What is left is the head's block.
using Blocks = SmallVector<SmallVector<Operation *>>;
Blocks cutBlocks(Block &body);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_LAYERS_H
