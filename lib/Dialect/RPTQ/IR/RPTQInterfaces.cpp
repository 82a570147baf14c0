//===- RPTQInterfaces.cpp - The order constraints of each op --------------===//

#include "rptq/Dialect/RPTQ/IR/RPTQInterfaces.h"

#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"

using namespace mlir;
using namespace mlir::rptq;

#include "rptq/Dialect/RPTQ/IR/RPTQInterfaces.cpp.inc"

std::optional<int64_t> rptq::findCrossing(OrderAttr order, int64_t span,
                                          OrderAttr base) {
  if (order == base || span == 0)
    return std::nullopt;
  for (int64_t position :
       llvm::seq(std::ssize((order ? order : base).getChannels())))
    if (getChannel(order, position) / span != getChannel(base, position) / span)
      return position;
  return std::nullopt;
}

OrderAttr OrderConstraint::getFullOrder(const Axis &axis) const {
  if (!isGrouped())
    return axis.getOrder();
  int64_t size = std::max(axes.front().getSize(), axes.back().getSize());
  return getOrder(repeatHeads(axis.getType(), span, size / axis.getSize()));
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

SmallVector<OrderConstraint> HadamardOp::getOrderConstraints() {
  return {
      {"mixing",
       {channels(getInput(), "the input"), channels(getResult(), "the result")},
       /*span=*/1,
       getOrderAttr()}};
}

SmallVector<OrderConstraint> ActivationOp::getOrderConstraints() {
  return getElementwiseConstraints(*this);
}

template <typename OpTy>
static SmallVector<OrderConstraint> getBinaryConstraints(OpTy op,
                                                         StringRef name) {
  return {{name,
           {channels(op.getLhs(), "the left operand"),
            channels(op.getRhs(), "the right operand"),
            channels(op.getResult(), "the result")}}};
}

SmallVector<OrderConstraint> AddOp::getOrderConstraints() {
  return getBinaryConstraints(*this, "residual");
}

SmallVector<OrderConstraint> MultiplyOp::getOrderConstraints() {
  return getBinaryConstraints(*this, "gate");
}

SmallVector<OrderConstraint> RopeOp::getOrderConstraints() {
  OrderConstraint pairs = {
      "pairing", {channels(getInput(), "the input")}, /*span=*/1};
  if (getBias())
    pairs.axes.push_back(channels(getBias(), "the bias"));
  return {pairs};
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
  SmallVector<OrderConstraint> constraints = {columns, rows};
  if (getMultiplier())
    constraints.push_back(
        {"gate", {channels(getMultiplier(), "the multiplier"), result}});
  if (getResidual())
    constraints.push_back(
        {"residual", {channels(getResidual(), "the residual"), result}});
  return constraints;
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
