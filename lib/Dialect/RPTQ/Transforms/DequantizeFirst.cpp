//===- DequantizeFirst.cpp - Compute products in floats -------------------===//

#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"
#include "rptq/Dialect/RPTQ/Transforms/Passes.h"

namespace mlir::rptq {
#define GEN_PASS_DEF_DEQUANTIZEFIRSTPASS
#include "rptq/Dialect/RPTQ/Transforms/Passes.h.inc"
} // namespace mlir::rptq

using namespace mlir;
using namespace mlir::rptq;

/// op(x) => op(dequantize(x))
static void dequantize(OpOperand &operand) {
  auto type = cast<RankedTensorType>(operand.get().getType());
  if (!getQuantization(type))
    return;
  OpBuilder builder(operand.getOwner());
  operand.set(DequantizeOp::create(builder, operand.getOwner()->getLoc(),
                                   type.clone(builder.getF32Type()),
                                   operand.get()));
}

namespace {
struct DequantizeFirstPass
    : rptq::impl::DequantizeFirstPassBase<DequantizeFirstPass> {
  using Base::Base;

  void runOnOperation() override {
    getOperation().walk([&](LinearOp op) {
      if (!onlyIfNeeded || !getQuantization(op.getWeight().getType()))
        dequantize(op.getInputMutable());
    });
    if (!onlyIfNeeded)
      getOperation().walk(
          [](AttentionOp op) { dequantize(op.getQueryMutable()); });
  }
};
} // namespace
