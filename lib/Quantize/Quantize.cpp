//===- Quantize.cpp - Float IR to quantized IR ----------------------------===//
//
// The quantized function is built op by op beside the float one. Each new op is
// evaluated at once, so every choice is made on the activations that the
// quantized model will really see.
//
//===----------------------------------------------------------------------===//

#include "rptq/Quantize/Quantize.h"

#include "Balance.h"
#include "Layer.h"
#include "Sites.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::rptq;

namespace {
class Quantizer {
public:
  /// Builds the quantized form of `source` in the empty function `result`.
  Quantizer(func::FuncOp source, func::FuncOp result, Model &model,
            const Scheme &scheme, const Recipe &recipe,
            ArrayRef<Tokens> samples, uint64_t seed)
      : model(model), scheme(scheme), recipe(recipe),
        builder(OpBuilder::atBlockBegin(result.addEntryBlock())),
        planner(recipe.scaling, scheme.activationBits, seed),
        exact(source.getArgument(0),
              recipe.corrects ? samples : ArrayRef<Tokens>(), model.weights),
        rounded(result.getArgument(0), samples, model.weights) {
    mapping.map(source.getArguments(), result.getArguments());
  }

  Error convert(Operation *op);

private:
  Error build(Operation *op);
  Operation *clone(Operation *op);
  Error buildSite(Value source, RankedTensorType type);
  Error buildAttention(AttentionOp op);
  Error buildLinear(LinearOp op);
  std::vector<Matrix> getResidualTarget(LinearOp op, AddOp add,
                                        Matrix &factors) const;
  void shareTable(Value source, Value table);

  Model &model;
  const Scheme &scheme;
  const Recipe &recipe;
  OpBuilder builder;
  SitePlanner planner;
  /// The float model's activations, if the recipe needs them.
  Stream exact;
  /// The quantized model's.
  Stream rounded;
  IRMapping mapping;
  /// For the input of the latest layer, which the next may share.
  std::optional<LayerQuantizer> layers;
  Value layersInput;
};
} // namespace

/// Copies `op`, and the weights that it is the first to use.
Operation *Quantizer::clone(Operation *op) {
  for (Value operand : op->getOperands())
    if (!mapping.contains(operand))
      builder.clone(*operand.getDefiningOp(), mapping);
  return builder.clone(*op, mapping);
}

/// Reorders and quantizes what `source` maps to, for all its later users.
Error Quantizer::buildSite(Value source, RankedTensorType type) {
  auto advance = [&](Operation *next) {
    Error error = rounded.evaluate(next);
    rounded.release(next->getOperand(0));
    mapping.map(source, next->getResult(0));
    return error;
  };
  RankedTensorType ordered = type.clone(builder.getF32Type());
  if (mapping.lookup(source).getType() != ordered)
    if (Error error = advance(ReorderOp::create(
            builder, source.getLoc(), ordered, mapping.lookup(source))))
      return error;
  return advance(QuantizeOp::create(builder, source.getLoc(), type,
                                    mapping.lookup(source)));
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
  attention.getResult().setType(types[2].clone(builder.getF32Type()));
  if (Error error = rounded.evaluate(attention))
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
  Value input = mapping.lookup(op.getInput());
  if (!getQuantization(input.getType())) {
    if (Error error =
            buildSite(op.getInput(), planner.planInput(input, rounded[input])))
      return error;
    input = mapping.lookup(op.getInput());
  }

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
  Operation *linear = clone(op);
  return isHead(op) ? Error::success() : rounded.evaluate(linear);
}

Error Quantizer::build(Operation *op) {
  if (auto attention = dyn_cast<AttentionOp>(op))
    return buildAttention(attention);
  auto linear = dyn_cast<LinearOp>(op);
  if (linear && (!isHead(op) || recipe.headBits != 0))
    return buildLinear(linear);
  Operation *copy = clone(op);
  return isHead(op) || isa<func::ReturnOp>(op) ? Error::success()
                                               : rounded.evaluate(copy);
}

Error Quantizer::convert(Operation *op) {
  if (isWeight(op))
    return Error::success();
  if (!isHead(op) && !isa<func::ReturnOp>(op))
    if (Error error = exact.evaluate(op))
      return error;
  if (Error error = build(op))
    return error;
  exact.releaseOperands(op);
  for (Value operand : op->getOperands())
    if (isLastUse(operand, op))
      rounded.release(mapping.lookup(operand));
  return Error::success();
}

/// Means and corrections need a bias to go to.
static void addMissingBiases(func::FuncOp function, TensorStore &weights) {
  for (LinearOp op : function.getOps<LinearOp>()) {
    if (op.getBias())
      continue;
    OpBuilder builder(op);
    int64_t channels = getNumChannels(op.getType());
    std::string name = (getLayerName(op) + ".bias").str();
    weights[name] = LazyTensor::of({channels}, Matrix(1, channels));
    op.getBiasMutable().assign(ParameterOp::create(
        builder, op.getLoc(),
        RankedTensorType::get(channels, builder.getF32Type()), name));
  }
}

Expected<Model> rptq::quantize(const Model &model, const Scheme &scheme,
                               const Recipe &recipe, ArrayRef<Tokens> samples,
                               uint64_t seed, const ProgressFn &listener) {
  Model result = {
      model.module.get().clone(), model.weights, model.sourceFolder,
      Provenance{
          scheme.name.str(), recipe.name.str(), std::ssize(samples), seed, {}}};
  ModelSignature signature = *ModelSignature::get(*result.module);
  func::FuncOp source = signature.function;
  addMissingBiases(source, result.weights);

  // Means and sizes settle on far fewer tokens than Hessians do.
  ArrayRef<Tokens> few = samples.take_front(recipe.balances ? 8 : 0);
  // Quantizing a layer takes about as long as evaluating it this many times.
  constexpr double kPassesToQuantize = 6;
  double passes = kPassesToQuantize * static_cast<double>(samples.size());
  double work = llvm::sum_of(
      llvm::map_range(llvm::make_pointer_range(source.front()), getWork));
  Progress progress(listener, "quantizing",
                    work * (passes + static_cast<double>(few.size())));
  if (recipe.balances)
    if (Error error = balance(result, signature, few, progress))
      return error;

  func::FuncOp function = source.cloneWithoutRegions();
  result.module->push_back(function);
  Quantizer quantizer(source, function, result, scheme, recipe, samples, seed);
  for (Operation &op : source.front()) {
    if (Error error = quantizer.convert(&op))
      return error;
    if (Error error = progress.advance(getWork(&op) * passes))
      return error;
  }
  source.erase();
  return result;
}
