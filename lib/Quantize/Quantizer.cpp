//===- Quantizer.cpp - Build the quantized function, op by op -------------===//

#include "Quantizer.h"

#include "Clustering.h"
#include "GPTQ.h"

using namespace mlir;
using namespace mlir::rptq;

Quantizer::Quantizer(Block &source, Block &result, Model &model,
                     const Scheme &scheme, const Recipe &recipe,
                     ArrayRef<Tokens> samples)
    : exact(source.getArgument(0),
            recipe.corrects ? samples : ArrayRef<Tokens>(), model.weights),
      rounded(result.getArgument(0), samples, model.weights), model(model),
      scheme(scheme), recipe(recipe), builder(OpBuilder::atBlockEnd(&result)),
      planner(recipe.scaling, scheme.activationBits) {
  mapping.map(source.getArguments(), result.getArguments());
}

void Quantizer::startBlock(uint64_t seed) {
  planner.reseed(seed);
  sites.clear();
  layers.reset();
  layersInput = {};
}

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
      operand.set(sites[source]);
  return copy;
}

/// Evaluates `built`, and lets go of the operands that `source` is the last to
/// read.
Error Quantizer::run(Operation *built, Operation *source) {
  SmallVector<Value> spent;
  for (Value operand : source->getOperands())
    if (isLastUse(operand, source))
      spent.append({mapping.lookup(operand), sites.lookup(operand)});
  return isHead(source) ? Error::success() : rounded.evaluate(built, spent);
}

/// Reorders and quantizes what `source` maps to.
Error Quantizer::buildSite(Value source, RankedTensorType type) {
  Value value = mapping.lookup(source);
  Value kept = llvm::all_of(source.getUsers(), takesCodes) ? Value() : value;
  auto advance = [&](Operation *next) {
    Value spent = value == kept ? Value() : value;
    value = sites[source] = next->getResult(0);
    return rounded.evaluate(next, spent);
  };
  RankedTensorType ordered = type.clone(builder.getF32Type());
  if (value.getType() != ordered)
    if (Error error = advance(
            ReorderOp::create(builder, source.getLoc(), ordered, value)))
      return error;
  return advance(QuantizeOp::create(builder, source.getLoc(), type, value));
}

Error Quantizer::buildAttention(AttentionOp op) {
  auto samplesOf = [&](Value value) { return rounded[mapping.lookup(value)]; };
  std::array types = planner.planAttention(op, {samplesOf(op.getQuery()),
                                                samplesOf(op.getKey()),
                                                samplesOf(op.getValue())});
  for (auto [operand, type] : llvm::zip(op.getOperands(), types))
    if (Error error = buildSite(operand, type))
      return error;

  auto attention = cast<AttentionOp>(clone(op));
  attention.getResult().setType(
      op.repeatForGroups(types[2]).clone(builder.getF32Type()));
  if (Error error = run(attention, op))
    return error;
  return buildSite(op, planner.planAttentionResult(attention, samplesOf(op)));
}

/// A layer that feeds the residual stream aims for the float model's sum, and
/// so makes up for earlier layers too. Errors there count relative to the sum,
/// which a norm reads next; otherwise the huge first token would rule the fit.
std::vector<Matrix> Quantizer::getResidualTarget(LinearOp op, AddOp add,
                                                 Matrix &factors) const {
  Value residual = add.getLhs() == op ? add.getRhs() : add.getLhs();
  std::vector<Matrix> target = exact[op];
  factors = Matrix(std::ssize(target), target.front().rows());
  for (auto [index, sample, wanted, actual] : llvm::enumerate(
           target, exact[residual], rounded[mapping.lookup(residual)])) {
    for (int64_t i = 0; i < sample.rows(); ++i) {
      double squares = QuantizedType::kMinRange;
      for (int64_t j = 0; j < sample.columns(); ++j) {
        float sum = sample(i, j) + wanted(i, j);
        squares += double{sum} * sum;
        sample(i, j) = sum - actual(i, j);
      }
      factors.row(index)[i] = static_cast<float>(1 / std::sqrt(squares));
    }
  }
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

Error Quantizer::buildLinear(LinearOp op) {
  if (!sites.contains(op.getInput())) {
    Value floats = mapping.lookup(op.getInput());
    if (Error error = buildSite(op.getInput(),
                                planner.planInput(floats, rounded[floats])))
      return error;
  }
  Value input = sites[op.getInput()];

  Matrix factors;
  std::vector<Matrix> residualTarget;
  ArrayRef<Matrix> target;
  if (recipe.corrects && !isHead(op)) {
    target = exact[op];
    if (auto add = dyn_cast<AddOp>(*op->user_begin()))
      target = residualTarget = getResidualTarget(op, add, factors);
  }
  if (std::exchange(layersInput, input) != input) {
    layers.emplace(recipe, rounded[input], std::move(factors));
    if (!layers->getNote().empty())
      model.provenance->notes.push_back(
          (getLayerName(op) + ": " + layers->getNote()).str());
  }

  auto inputType = cast<RankedTensorType>(input.getType());
  auto element = QuantizedType::get(
      op.getContext(), isHead(op) ? recipe.headBits : scheme.weightBits,
      Scaling::Stored, getQuantization(inputType).getClusterSizes());
  RankedTensorType type = withOrder(op.getWeight().getType().clone(element), 1,
                                    getOrder(inputType));
  std::string name = getParameterName(op.getWeight());
  // A model imported from a config alone gets only its types.
  if (model.weights.contains(name)) {
    Matrix values = Weight::read(op.getWeight(), model.weights)
                        .values.gatherColumns(getSourcePositions(
                            {}, getOrder(type), getNumChannels(type)));
    Weight bias = Weight::read(op.getBias(), model.weights);
    layers->quantize(std::move(values), bias.values, type, target)
        .write(name, model.weights);
    bias.write(getParameterName(op.getBias()), model.weights);
  }

  Value weight = ParameterOp::create(builder, op.getLoc(), type, name);
  shareTable(op.getWeight(), weight);
  mapping.map(op.getWeight(), weight);
  if (isLastUse(op.getInput(), op))
    layers.reset();
  return run(clone(op), op);
}

/// A table of tokens that no head shares is rounded to nearest.
void Quantizer::buildTable(EmbeddingOp op) {
  TypedValue<RankedTensorType> table = op.getTable();
  RankedTensorType type = table.getType().clone(
      QuantizedType::get(op.getContext(), recipe.headBits, Scaling::Stored,
                         cutEqualClusters(getNumChannels(table.getType()))));
  std::string name = getParameterName(table);
  if (model.weights.contains(name))
    roundWeight(Weight::read(table, model.weights).values, type, {},
                /*clips=*/false)
        .write(name, model.weights);
  mapping.map(
      table, ParameterOp::create(builder, op.getLoc(), type, name).getResult());
}

Error Quantizer::build(Operation *op) {
  if (auto attention = dyn_cast<AttentionOp>(op))
    return buildAttention(attention);
  auto linear = dyn_cast<LinearOp>(op);
  if (linear && (!isHead(op) || recipe.headBits != 0))
    return buildLinear(linear);
  auto lookup = dyn_cast<EmbeddingOp>(op);
  if (lookup && recipe.headBits != 0 &&
      isa<BlockArgument>(lookup.getIndices()) && lookup.getTable().hasOneUse())
    buildTable(lookup);
  return run(clone(op), op);
}

Error Quantizer::convert(Operation *op) {
  if (isWeight(op))
    return Error::success();
  if (isa<func::ReturnOp>(op)) {
    clone(op);
    return Error::success();
  }
  if (!isHead(op))
    if (Error error = exact.evaluate(op))
      return error;
  return build(op);
}
