//===- Plan.cpp - Turn each op into launches ------------------------------===//

#include "rptq/Codegen/Common/Program.h"
#include "rptq/Dialect/RPTQ/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rptq;

namespace {
/// Ops that do not depend on each other.
using Wave = SmallVector<Operation *>;
} // namespace

/// For each value that the result depends on, whether it is needed even for
/// rows whose results are not wanted.
static DenseMap<Value, bool> findDemands(const ModelSignature &model) {
  DenseMap<Value, bool> onAllRows = {{model.result, false}};
  for (Operation &op : llvm::reverse(model.getOps())) {
    if (!onAllRows.contains(op.getResult(0)))
      continue;
    bool isOnAllRows = onAllRows[op.getResult(0)];
    for (Value operand : op.getOperands())
      onAllRows[operand] |= isOnAllRows;
    if (auto attention = dyn_cast<AttentionOp>(op))
      onAllRows[attention.getKey()] = onAllRows[attention.getValue()] = true;
  }
  return onAllRows;
}

/// Puts each op that computes in the first wave after its operands.
static SmallVector<Wave> findWaves(const ModelSignature &model,
                                   const DenseMap<Value, bool> &demands) {
  SmallVector<Wave> waves;
  DenseMap<Value, size_t> readyAt;
  for (Operation &op : model.getOps()) {
    if (isWeight(&op) || isa<PositionsOp>(op) ||
        !demands.contains(op.getResult(0)))
      continue;
    size_t index = 0;
    for (Value operand : op.getOperands())
      index = std::max(index, readyAt.lookup(operand));
    if (index == waves.size())
      waves.emplace_back();
    waves[index].push_back(&op);
    readyAt[op.getResult(0)] = index + 1;
  }
  return waves;
}

static LogicalResult verifySupported(Operation *op) {
  for (Value operand : op->getOperands()) {
    if (!isMatrix(operand.getType()) && !isVector(operand.getType()))
      continue;
    if (!isWeight(operand.getDefiningOp()) || isa<ReorderOp>(op))
      return op->emitOpError(
          "needs the reorders of its weights fused: run -rptq-fuse-reorder");
  }

  // This many products of two bytes still fit in a sum of 32 bits.
  constexpr int32_t kWidestCluster = 1 << 16;
  if (QuantizedType type = getQuantization(op->getOperand(0).getType());
      type && isa<LinearOp, AttentionOp>(op))
    if (int32_t widest = *llvm::max_element(type.getClusterSizes());
        widest > kWidestCluster)
      return op->emitOpError(
                 "cannot be compiled: expected clusters of at most ")
             << kWidestCluster
             << " channels, whose products fit a 32-bit sum, but one has "
             << widest;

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
  if (failed(model) || failed(verifyOrders(module)))
    return failure();
  if (model->result == model->input)
    return emitError(model->result.getLoc(), "the model computes nothing");
  ProgramBuilder builder(backEnd.dot);
  builder.program.manifest.shape = {model->vocabularySize, model->inputWidth,
                                    model->outputWidth, model->contextLength,
                                    model->endTokens};
  builder.places[model->input] = {Space::Input};
  builder.places[model->result] = {Space::Output};

  for (Operation &op : model->getOps())
    if (isa<PositionsOp>(op))
      builder.places[op.getResult(0)] = {Space::Positions};

  DenseMap<Value, bool> demands = findDemands(*model);
  SmallVector<Wave> waves = findWaves(*model, demands);
  DenseMap<Value, const Wave *> lastUsers;
  for (const Wave &wave : waves)
    for (Operation *op : wave)
      for (Value operand : op->getOperands())
        lastUsers[operand] = &wave;

  auto &launches = builder.program.manifest.launches;
  for (const Wave &wave : waves) {
    int64_t firstLaunch = std::ssize(launches);
    int64_t firstLevel = launches.empty() ? 0 : launches.back().level + 1;
    for (Operation *op : wave) {
      if (failed(verifySupported(op)))
        return failure();
      Value result = op->getResult(0);
      if (result != model->result)
        builder.places[result] = builder.allocate(
            RowLayout::get(result.getType(), backEnd.dot.lanes).getRowBytes() *
            kMaxStepRows);
      builder.needsAllRows = demands[result];
      builder.level = firstLevel;
      if (auto linear = dyn_cast<LinearOp>(op))
        backEnd.planLinear(linear, builder);
      else if (auto attention = dyn_cast<AttentionOp>(op))
        backEnd.planAttention(attention, builder);
      else
        planRowOp(op, builder);
    }
    std::ranges::sort(llvm::drop_begin(launches, firstLaunch), {},
                      &rptq_runtime::Launch::level);

    // A wave's ops may run at once, so none takes over another's memory.
    SmallVector<Argument> done = std::exchange(builder.temporaries, {});
    for (Operation *op : wave)
      for (Value operand : op->getOperands())
        if (lastUsers[operand] == &wave)
          done.push_back(builder.places.lookup(operand));
    for (Argument place : done)
      if (place.space == Space::Activations)
        builder.occupied.erase(place.offset);
  }
  return std::move(builder.program);
}
