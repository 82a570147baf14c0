//===- RPTQInterfaces.cpp - The order constraints of each op --------------===//

#include "rptq/Dialect/RPTQ/IR/RPTQInterfaces.h"

#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"

using namespace mlir;
using namespace mlir::rptq;

#include "rptq/Dialect/RPTQ/IR/RPTQInterfaces.cpp.inc"

std::optional<int64_t> rptq::findCrossing(OrderAttr order, int64_t span) {
  if (!order || span == 0)
    return std::nullopt;
  for (auto [position, channel] : llvm::enumerate(order.getChannels()))
    if (static_cast<int64_t>(position) / span != channel / span)
      return position;
  return std::nullopt;
}

static Axis channels(TypedValue<RankedTensorType> value, StringRef role) {
  return {value, static_cast<unsigned>(value.getType().getRank() - 1), role};
}

template <typename OpTy>
static SmallVector<OrderConstraint> getElementwiseConstraints(OpTy op) {
  return {{"elementwise",
           {channels(op.getInput(), "the input"),
            channels(op.getResult(), "the result")}}};
}

SmallVector<OrderConstraint> QuantizeOp::getOrderConstraints() {
  return getElementwiseConstraints(*this);
}

SmallVector<OrderConstraint> DequantizeOp::getOrderConstraints() {
  return getElementwiseConstraints(*this);
}

SmallVector<OrderConstraint> ActivationOp::getOrderConstraints() {
  return getElementwiseConstraints(*this);
}

SmallVector<OrderConstraint> AddOp::getOrderConstraints() {
  return {{"residual",
           {channels(getLhs(), "the left operand"),
            channels(getRhs(), "the right operand"),
            channels(getResult(), "the result")}}};
}

SmallVector<OrderConstraint> EmbeddingOp::getOrderConstraints() {
  return {{"lookup", {{getTable(), 0, "the table's rows"}}, /*span=*/1}};
}

SmallVector<OrderConstraint> LayerNormOp::getOrderConstraints() {
  return {
      {"norm",
       {channels(getInput(), "the input"), channels(getWeight(), "the weight"),
        channels(getBias(), "the bias")}}};
}

SmallVector<OrderConstraint> LinearOp::getOrderConstraints() {
  Axis result = channels(getResult(), "the result");
  OrderConstraint columns = {"column",
                             {channels(getInput(), "the input"),
                              channels(getWeight(), "the weight's columns")}};
  OrderConstraint rows = {"row",
                          {{getWeight(), 0, "the weight's rows"}, result}};
  if (getBias())
    rows.axes.push_back(channels(getBias(), "the bias"));
  if (!getResidual())
    return {columns, rows};
  return {columns,
          rows,
          {"residual", {channels(getResidual(), "the residual"), result}}};
}

SmallVector<OrderConstraint> AttentionOp::getOrderConstraints() {
  return {
      {"QK",
       {channels(getQuery(), "the query"), channels(getKey(), "the key")},
       getHeadSize()},
      {"value",
       {channels(getValue(), "the value"), channels(getResult(), "the result")},
       getHeadSize()}};
}
