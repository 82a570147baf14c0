//===- Plan.cpp - Turn each op into launches ------------------------------===//

#include "rptq/Codegen/Common/Program.h"

using namespace mlir;
using namespace mlir::rptq;

namespace {
/// What is needed of each value that the result depends on.
struct Demand {
  /// Null for the result itself.
  Operation *lastUser = nullptr;
  /// Whether it is needed even for rows whose results are not wanted.
  bool onAllRows = false;
};
} // namespace

static DenseMap<Value, Demand> findDemands(const ModelSignature &model) {
  DenseMap<Value, Demand> demands = {{model.result, {}}};
  for (Operation &op : llvm::reverse(model.getOps())) {
    if (!demands.contains(op.getResult(0)))
      continue;
    bool onAllRows = demands[op.getResult(0)].onAllRows;
    for (Value operand : op.getOperands())
      demands.try_emplace(operand, Demand{&op}).first->second.onAllRows |=
          onAllRows;
    if (auto attention = dyn_cast<AttentionOp>(op)) {
      demands[attention.getKey()].onAllRows = true;
      demands[attention.getValue()].onAllRows = true;
    }
  }
  return demands;
}

static LogicalResult verifySupported(Operation *op) {
  for (Value operand : op->getOperands()) {
    if (!isMatrix(operand.getType()) && !isVector(operand.getType()))
      continue;
    if (!isWeight(operand.getDefiningOp()) || isa<ReorderOp>(op))
      return op->emitOpError(
          "needs the reorders of its weights fused: run -rptq-fuse-reorder");
  }

  auto attention = dyn_cast<AttentionOp>(op);
  if (attention && getQuantization(attention.getQuery().getType()) &&
      attention.getGroupSize() > 1 && attention.getHeadSize() % 4 != 0)
    return op->emitOpError("cannot be compiled: quantized heads that share "
                           "keys must have a multiple of 4 channels");
  auto linear = dyn_cast<LinearOp>(op);
  if (linear && getQuantization(linear.getInput().getType()) &&
      !getQuantization(linear.getWeight().getType()))
    return op->emitOpError(
        "needs a float input for its float weight: run -rptq-dequantize-first");
  return success();
}

FailureOr<Program> rptq::planProgram(ModuleOp module, const BackEnd &backEnd) {
  FailureOr<ModelSignature> model = ModelSignature::get(module);
  if (failed(model))
    return failure();
  if (model->result == model->input)
    return emitError(model->result.getLoc(), "the model computes nothing");
  ProgramBuilder builder(backEnd.dot);
  builder.program.manifest.shape = {model->vocabularySize, model->inputWidth,
                                    model->outputWidth, model->contextLength,
                                    model->endTokens};
  builder.places[model->input] = {Space::Input};
  builder.places[model->result] = {Space::Output};

  DenseMap<Value, Demand> demands = findDemands(*model);
  for (Operation &op : model->getOps()) {
    Value result = op.getResult(0);
    if (isWeight(&op) || !demands.contains(result))
      continue;
    if (failed(verifySupported(&op)))
      return failure();
    if (isa<PositionsOp>(op)) {
      builder.places[result] = {Space::Positions};
      continue;
    }
    if (result != model->result)
      builder.places[result] = builder.allocate(
          RowLayout::get(result.getType(), backEnd.dot.lanes).getRowBytes() *
          kMaxStepRows);

    builder.needsAllRows = demands[result].onAllRows;
    if (auto linear = dyn_cast<LinearOp>(op))
      backEnd.planLinear(linear, builder);
    else if (auto attention = dyn_cast<AttentionOp>(op))
      backEnd.planAttention(attention, builder);
    else
      planRowOp(&op, builder);

    SmallVector<Argument> done = std::exchange(builder.temporaries, {});
    for (Value operand : op.getOperands())
      if (demands[operand].lastUser == &op)
        done.push_back(builder.places.lookup(operand));
    for (Argument place : done)
      if (place.space == Space::Activations)
        builder.occupied.erase(place.offset);
  }
  return std::move(builder.program);
}
