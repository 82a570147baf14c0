//===- Quantizer.cpp - Build one quantized block, op by op ----------------===//

#include "Quantizer.h"

#include "Balance.h"
#include "Clustering.h"
#include "GPTQ.h"
#include "LayerQuantizer.h"
#include "Record.h"
#include "Shortlist.h"
#include "Survey.h"

using namespace mlir;
using namespace mlir::rptq;

namespace {
class Quantizer {
public:
  Quantizer(const BlockTask &task, const Recipe &recipe, QuantizedBlock &block)
      : weights(task.weights), block(block), mapping(block.frontier.mapping),
        exact(block.frontier.exact), rounded(block.frontier.rounded),
        scheme(task.scheme), recipe(recipe), allotted(task.allotted),
        builder(task.ops.front()->getContext()),
        planner(recipe, builder.getContext(), task.seed) {
    builder.setInsertionPointToEnd(block.ops.get());
  }

  /// Adds the quantized form of `op` to the block.
  Error convert(Operation *op);

  /// A copy of the task's, for the steps to change.
  TensorStore weights;

private:
  Error build(Operation *op);
  Operation *clone(Operation *op);
  Error run(Operation *built, Operation *source);
  Error buildSite(Value source, Site site, const SitePlan &plan);
  Error buildAttention(AttentionOp op);
  Error buildLinear(LinearOp op);
  void buildTable(EmbeddingOp op);
  unsigned getWeightBits(Operation *op) const;
  Precision getPrecision(Operation *op) const;
  void roundLayer(LinearOp op, RankedTensorType type);
  std::vector<Matrix> getResidualTarget(LinearOp op, AddOp add) const;
  void shareTable(Value source, Value table);

  /// What the recipe may learn from the quantized model's `value`.
  ArrayRef<Matrix> getCalibration(Value value) const {
    return recipe.calibrates ? rounded[value] : ArrayRef<Matrix>();
  }
  Matrix getTokenWeights(LinearOp op) const {
    return loadFinding(weights, op.getInput().getDefiningOp(),
                       Finding::TokenWeights);
  }

  QuantizedBlock &block;
  IRMapping &mapping;
  Stream &exact;
  Stream &rounded;
  const Scheme &scheme;
  const Recipe &recipe;
  const DenseMap<Operation *, unsigned> &allotted;
  OpBuilder builder;
  SitePlanner planner;
  struct Prepared {
    Value value;
    SitePlan plan;
  };
  /// What products read for a float value. Other users, such as a residual add,
  /// go by `mapping`.
  DenseMap<Value, Prepared> sites;
  /// For the input of the latest layer, which the next may share.
  std::optional<LayerQuantizer> layers;
};
} // namespace

static bool takesCodes(Operation *op) { return isa<LinearOp, AttentionOp>(op); }

/// Copies `op`, and the weights that it is the first to use.
Operation *Quantizer::clone(Operation *op) {
  for (Value operand : op->getOperands())
    if (!mapping.contains(operand))
      builder.clone(*operand.getDefiningOp(), mapping);
  Operation *copy = builder.clone(*op, mapping);
  for (auto [operand, source] :
       llvm::zip_equal(copy->getOpOperands(), op->getOperands()))
    if (takesCodes(op) && sites.contains(source))
      operand.set(sites[source].value);
  return copy;
}

/// Evaluates `built`, and lets go of the operands that `source` is the last to
/// read.
Error Quantizer::run(Operation *built, Operation *source) {
  SmallVector<Value> spent;
  for (Value operand : source->getOperands())
    if (isLastUse(operand, source))
      spent.append({mapping.lookup(operand), sites.lookup(operand).value});
  if (isHead(source))
    return Error::success();
  if (Error error =
          rounded.evaluate(built, weights, spent, getPrecision(source)))
    return error;

  // A layer that feeds the residual stream is judged by the sum.
  ArrayRef<Matrix> results = rounded[built->getResult(0)];
  if (!results.empty() &&
      (isa<AddOp>(source) ||
       (isa<LinearOp>(source) && !isa<AddOp>(*source->user_begin()))))
    recordError(block.record, source, exact[source->getResult(0)].front(),
                results.front());
  return Error::success();
}

/// Reorders, mixes and quantizes what `source` maps to, as far as `plan` asks.
Error Quantizer::buildSite(Value source, Site site, const SitePlan &plan) {
  Value value = mapping.lookup(source);
  Value kept = llvm::all_of(source.getUsers(), takesCodes) ? Value() : value;
  auto advance = [&](Operation *next) {
    Value spent = value == kept ? Value() : value;
    value = next->getResult(0);
    return rounded.evaluate(next, weights, spent);
  };

  Location location = source.getLoc();
  RankedTensorType ordered =
      RankedTensorType(plan.type).clone(builder.getF32Type());
  if (value.getType() != ordered)
    if (Error error =
            advance(ReorderOp::create(builder, location, ordered, value)))
      return error;
  if (!rounded[value].empty())
    recordSite(block.record, source.getDefiningOp(), site, plan,
               rounded[value]);
  if (plan.mixing > 1)
    if (Error error = advance(HadamardOp::create(
            builder, location, ordered, value, plan.mixing, getOrder(ordered))))
      return error;
  if (plan.type != ordered)
    if (Error error =
            advance(QuantizeOp::create(builder, location, plan.type, value)))
      return error;
  sites[source] = {value, plan};
  return Error::success();
}

Error Quantizer::buildAttention(AttentionOp op) {
  std::array bits = {scheme.getBits(Role::Activations, op),
                     allotted.lookup_or(op, scheme.getBits(Role::Keys, op)),
                     scheme.getBits(Role::Values, op)};
  // Attention is in integers throughout, or not at all.
  bool cachesFloats = std::max(bits[1], bits[2]) == kFloatBits;
  if (cachesFloats)
    bits[0] = kFloatBits;

  auto samplesOf = [&](Value value) { return rounded[mapping.lookup(value)]; };
  std::array plans =
      planner.planAttention(op, bits,
                            {samplesOf(op.getQuery()), samplesOf(op.getKey()),
                             samplesOf(op.getValue())});
  for (auto [operand, plan] : llvm::zip(op.getOperands(), plans))
    if (Error error = buildSite(
            operand, operand == op.getValue() ? Site::Values : Site::Scores,
            plan))
      return error;

  auto attention = cast<AttentionOp>(clone(op));
  attention.setBf16(cachesFloats);
  attention.getResult().setType(
      op.repeatForGroups(plans[2].type).clone(builder.getF32Type()));
  return run(attention, op);
}

/// A layer that feeds the residual stream aims for the float model's sum, and
/// so makes up for earlier layers too.
std::vector<Matrix> Quantizer::getResidualTarget(LinearOp op, AddOp add) const {
  Value residual = add.getLhs() == op ? add.getRhs() : add.getLhs();
  std::vector<Matrix> target = exact[op];
  for (auto [sample, wanted, actual] : llvm::zip_equal(
           target, exact[residual], rounded[mapping.lookup(residual)]))
    for (int64_t i = 0; i < sample.rows(); ++i)
      for (int64_t j = 0; j < sample.columns(); ++j)
        sample[i, j] += wanted[i, j] - actual[i, j];
  return target;
}

/// Has the lookups in the float table `source` read the quantized `table`, so
/// that a tied table is stored once.
void Quantizer::shareTable(Value source, Value table) {
  Value old = mapping.lookupOrNull(source);
  if (!old)
    return;
  table.getDefiningOp()->moveBefore(old.getDefiningOp());
  old.replaceAllUsesWith(table);
  old.getDefiningOp()->erase();
  mapping.map(source, table);
}

unsigned Quantizer::getWeightBits(Operation *op) const {
  if (allotted.contains(op))
    return allotted.at(op);
  unsigned bits = scheme.getBits(Role::Weights, op);
  if (!isHead(op) && !isa<EmbeddingOp>(op))
    return bits;
  return scheme.getNamedBits(Role::Weights, op)
      .value_or(std::max(recipe.headBits, std::min(bits, 8U)));
}

Precision Quantizer::getPrecision(Operation *op) const {
  return recipe.usesBFloat16 && isa<LinearOp>(op) && getWeightBits(op) < 8
             ? Precision::BFloat16
             : Precision::Float32;
}

/// Replaces the parameters of `op` by those of `type`.
void Quantizer::roundLayer(LinearOp op, RankedTensorType type) {
  const auto &[input, plan] = sites.at(op.getInput());
  std::vector<Matrix> residualTarget;
  ArrayRef<Matrix> target;
  if (recipe.corrects && !isHead(op)) {
    target = exact[op];
    if (auto add = dyn_cast<AddOp>(*op->user_begin()))
      target = residualTarget = getResidualTarget(op, add);
  }
  if (!layers) {
    layers.emplace(recipe, getCalibration(input), getTokenWeights(op),
                   getPrecision(op));
    if (!layers->getNote().empty())
      block.notes.push_back(
          (getLayerName(op) + ": " + layers->getNote()).str());
  }

  Matrix values = Weight::read(op.getWeight(), weights)
                      .values.gatherColumns(getSourcePositions(
                          {}, getOrder(type), getNumChannels(type)));
  for (int64_t i = 0; i < values.rows(); ++i)
    applyHadamard(values.row(i), plan.mixing);
  Weight bias = Weight::read(op.getBias(), weights);
  layers
      ->quantize(std::move(values), bias.values, type, target,
                 recipe.surveys ? loadFinding(weights, op, Finding::Fisher)
                                : Matrix())
      .write(getParameterName(op.getWeight()), weights);
  bias.write(getParameterName(op.getBias()), weights);
}

Error Quantizer::buildLinear(LinearOp op) {
  Value input = op.getInput();
  if (!sites.contains(input)) {
    layers.reset();
    SitePlan plan = planner.planInput(
        op, scheme, getCalibration(mapping.lookup(input)), getTokenWeights(op));
    if (Error error = buildSite(input, getInputSite(op), plan))
      return error;
  }

  const SitePlan &plan = sites.at(input).plan;
  RankedTensorType type =
      withOrder(op.getWeight().getType(), 1, getOrder(plan.type));
  unsigned bits = getWeightBits(op);
  if (bits != kFloatBits)
    type = type.clone(QuantizedType::get(op.getContext(), bits, Scaling::Stored,
                                         plan.clusters));

  // A model imported from a config alone gets only its types.
  std::string name = getParameterName(op.getWeight());
  if (weights.contains(name) && (bits != kFloatBits || recipe.corrects))
    roundLayer(op, type);
  if (isLastUse(input, op))
    layers.reset();

  Value weight = ParameterOp::create(builder, op.getLoc(), type, name);
  shareTable(op.getWeight(), weight);
  mapping.map(op.getWeight(), weight);
  auto built = cast<LinearOp>(clone(op));
  // Only beside narrow weights is a shortlist's error too small to matter.
  if (isHead(op) && recipe.shortlists &&
      scheme.getBits(Role::Weights, op) <= 4 &&
      !scheme.getNamedBits(Role::Weights, op))
    built.setShortlistAttr(
        chooseShortlist(built, rounded[built.getInput()], weights));
  return run(built, op);
}

/// A table of tokens that no head shares is rounded to nearest.
void Quantizer::buildTable(EmbeddingOp op) {
  TypedValue<RankedTensorType> table = op.getTable();
  RankedTensorType type = table.getType().clone(
      QuantizedType::get(op.getContext(), getWeightBits(op), Scaling::Stored,
                         cutEqualClusters(getNumChannels(table.getType()))));
  std::string name = getParameterName(table);
  if (weights.contains(name))
    roundWeight(Weight::read(table, weights).values, type, {},
                /*clips=*/false)
        .write(name, weights);
  mapping.map(
      table, ParameterOp::create(builder, op.getLoc(), type, name).getResult());
}

Error Quantizer::build(Operation *op) {
  if (auto attention = dyn_cast<AttentionOp>(op))
    return buildAttention(attention);
  auto linear = dyn_cast<LinearOp>(op);
  if (linear && (!isHead(op) || getWeightBits(op) != kFloatBits))
    return buildLinear(linear);
  if (isOwnTokenTable(op) && getWeightBits(op) != kFloatBits)
    buildTable(cast<EmbeddingOp>(op));
  return run(clone(op), op);
}

Error Quantizer::convert(Operation *op) {
  if (isWeight(op))
    return Error::success();
  if (isa<func::ReturnOp>(op)) {
    clone(op);
    return Error::success();
  }
  auto norm = dyn_cast<LayerNormOp>(op);
  if (norm && recipe.smooths) {
    if (Error error = exact.evaluate(op, weights, /*spent=*/{}))
      return error;
    if (!exact[norm].empty())
      smooth(norm, exact[norm], weights);
  }
  if (!isHead(op))
    if (Error error =
            exact.evaluate(op, weights, getSpentOperands(op), getPrecision(op)))
      return error;
  return build(op);
}

/// A float table is still as the checkpoint has it, and a head may share it.
static bool isFloatTable(ParameterOp op) {
  return !getQuantization(op.getType()) &&
         llvm::any_of(op->getUsers(), llvm::IsaPred<EmbeddingOp>);
}

Expected<QuantizedBlock>
rptq::quantizeBlock(const BlockTask &task, const Recipe &recipe,
                    Frontier frontier,
                    function_ref<Error(Operation *)> onDone) {
  QuantizedBlock block = {std::move(frontier)};
  Quantizer quantizer(task, recipe, block);
  if (recipe.balances)
    for (Operation *op : task.ops)
      balance(op, task.scheme, quantizer.weights);
  for (Operation *op : task.ops) {
    if (Error error = quantizer.convert(op))
      return error;
    if (Error error = onDone(op))
      return error;
  }
  for (Operation &op : *block.ops)
    for (Value operand : op.getOperands())
      if (auto parameter = operand.getDefiningOp<ParameterOp>())
        if (!isFloatTable(parameter))
          block.weights.merge(getUsedTensors(parameter, quantizer.weights));
  return block;
}
