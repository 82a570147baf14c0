//===- Layers.cpp - What the ops of an imported model are for -------------===//

#include "Layers.h"

using namespace mlir;
using namespace mlir::rptq;

StringRef rptq::getLayerName(Operation *op) {
  auto location = dyn_cast<NameLoc>(op->getLoc());
  return location ? location.getName().getValue()
                  : op->getName().getStringRef();
}

bool rptq::isOwnTokenTable(Operation *op) {
  auto lookup = dyn_cast<EmbeddingOp>(op);
  return lookup && isa<BlockArgument>(lookup.getIndices()) &&
         lookup.getTable().hasOneUse();
}

AttentionOp rptq::getFedAttention(Operation *op) {
  Operation *user = *op->user_begin();
  return dyn_cast<AttentionOp>(isa<RopeOp>(user) ? *user->user_begin() : user);
}

Site rptq::getInputSite(LinearOp op) {
  Operation *producer = op.getInput().getDefiningOp();
  if (isa<AttentionOp>(producer))
    return Site::Values;
  if (isa<ActivationOp, MultiplyOp>(producer))
    return Site::Hidden;
  return getFedAttention(op) ? Site::AttentionNorm : Site::FFNNorm;
}

Role rptq::getInputRole(LinearOp op) {
  return llvm::is_contained({Site::Values, Site::Hidden}, getInputSite(op))
             ? Role::Activations
             : Role::Norms;
}

Blocks rptq::cutBlocks(Block &body) {
  Blocks blocks(1);
  int addsLeft = -1;
  for (Operation &op : body) {
    blocks.back().push_back(&op);
    if (isa<AttentionOp>(op))
      addsLeft = 2;
    else if (isa<AddOp>(op) && --addsLeft == 0)
      blocks.emplace_back();
  }
  return blocks;
}
