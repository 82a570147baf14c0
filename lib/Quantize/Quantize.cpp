//===- Quantize.cpp - Quantize a model, block by block --------------------===//

#include "rptq/Quantize/Quantize.h"

#include "Balance.h"
#include "Quantizer.h"
#include "Survey.h"
#include "mlir/Parser/Parser.h"
#include "rptq/Quantize/Estimate.h"
#include "rptq/Quantize/Journal.h"

using namespace mlir;
using namespace mlir::rptq;

/// Means and corrections need a bias to go to.
static void addMissingBiases(func::FuncOp function, TensorStore &weights) {
  auto add = [&](auto op) {
    if (!op || op.getBias())
      return;
    OpBuilder builder(op);
    int64_t channels = getNumChannels(op.getType());
    std::string name = (getLayerName(op) + ".bias").str();
    weights[name] = LazyTensor::of({channels}, Matrix(1, channels));
    op.getBiasMutable().assign(ParameterOp::create(
        builder, op.getLoc(),
        RankedTensorType::get(channels, builder.getF32Type()), name));
  };
  function.walk([&](LinearOp op) { add(op); });
  function.walk(
      [&](AttentionOp op) { add(op.getKey().getDefiningOp<RopeOp>()); });
}

/// A value's place among these is the same in every run.
static SmallVector<Value> listValues(Block &body) {
  SmallVector<Value> values(body.getArguments());
  for (Operation &op : body)
    llvm::append_range(values, op.getResults());
  return values;
}

namespace {
/// The quantizer's state between two blocks, to and from a journal.
struct Snapshot {
  Error save(size_t blocks, ArrayRef<Operation *> built) const;
  void restore() const;

  Block &source;
  func::FuncOp result;
  Model &model;
  Quantizer &quantizer;
  Journal &journal;
};
} // namespace

/// `built` are the ops that are new since the last time.
Error Snapshot::save(size_t blocks, ArrayRef<Operation *> built) const {
  // A float table is still as the checkpoint has it, and a head may share it.
  auto isFloatTable = [](Operation *op) {
    return !getQuantization(op->getResultTypes()[0]) &&
           llvm::any_of(op->getUsers(), llvm::IsaPred<EmbeddingOp>);
  };
  TensorStore finished;
  for (Operation *op : built)
    if (isa<ParameterOp>(op) && !isFloatTable(op))
      finished.merge(getUsedTensors(op, model.weights));

  SmallVector<Value> from = listValues(source);
  SmallVector<Value> to = listValues(result->getRegion(0).front());
  TensorStore streams;

  quantizer.exact.save("exact", from, streams);
  quantizer.rounded.save("rounded", to, streams);

  DenseMap<Value, size_t> places;
  for (auto [index, value] : llvm::enumerate(to))
    places[value] = index;
  std::map<size_t, size_t> mapping;
  for (auto [index, value] : llvm::enumerate(from))
    if (quantizer.mapping.contains(value))
      mapping[index] = places.at(quantizer.mapping.lookup(value));

  // In a module of its own, so that orders are printed once, as aliases.
  OwningOpRef<ModuleOp> copy = ModuleOp::create(result->getLoc());
  copy->push_back(result->clone());
  std::string ir;
  llvm::raw_string_ostream os(ir);
  copy->print(os, OpPrintingFlags().enableDebugInfo().assumeVerified());

  if (Error error = journal.commit(finished, streams,
                                   {{"blocks", blocks},
                                    {"ir", ir},
                                    {"mapping", mapping},
                                    {"record", *model.record},
                                    {"notes", model.provenance->notes}}))
    return error;
  for (const std::string &name : llvm::make_first_range(finished))
    model.weights[name] = journal.results.at(name);
  return Error::success();
}

void Snapshot::restore() const {
  SmallVector<Value> from = listValues(source);
  SmallVector<Value> to = listValues(result->getRegion(0).front());

  quantizer.exact.restore("exact", from, journal.working);
  quantizer.rounded.restore("rounded", to, journal.working);
  for (auto [key, place] :
       journal.state.at("mapping").get<std::map<size_t, size_t>>())
    quantizer.mapping.map(from[key], to[place]);
  journal.state.at("notes").get_to(model.provenance->notes);
  *model.record = journal.state.at("record");
}

/// Gives `function` an empty body, or the one that `journal` has so far.
static Error startBody(func::FuncOp function, const Journal *journal) {
  if (!journal) {
    function.addEntryBlock();
    return Error::success();
  }
  return captureDiagnostics(function.getContext(), [&] {
    // It has no return yet.
    ParserConfig config(function.getContext(), /*verifyAfterParse=*/false);
    auto saved = parseSourceString<ModuleOp>(
        journal->state.at("ir").get<std::string>(), config);
    if (saved)
      function.getBody().takeBody(saved->getBody()->front().getRegion(0));
    return success(static_cast<bool>(saved));
  });
}

Expected<Model> rptq::quantize(const Model &model, const Scheme &scheme,
                               const Recipe &recipe, ArrayRef<Tokens> samples,
                               uint64_t seed, const ProgressFn &listener,
                               Journal *journal) {
  Model result = {
      model.module.get().clone(), model.weights, model.sourceFolder,
      Provenance{scheme.text, recipe.name, std::ssize(samples), seed, {}},
      std::make_shared<Json>(Json::object())};
  func::FuncOp source = ModelSignature::get(*result.module)->function;
  addMissingBiases(source, result.weights);
  func::FuncOp function = source.cloneWithoutRegions();
  result.module->push_back(function);
  size_t finished = journal && journal->state.contains("blocks")
                        ? journal->state.at("blocks").get<size_t>()
                        : 0;
  if (Error error = startBody(function, finished ? journal : nullptr))
    return error;

  Block &body = function.front();
  Blocks blocks = cutBlocks(source.front());
  bool surveys = recipe.surveys && !samples.empty();
  if (surveys && !finished)
    if (Error error =
            survey(blocks, result.weights, samples.take_front(kSurveySamples),
                   *journal, listener))
      return error;
  if (journal)
    for (const auto &[name, tensor] : journal->results)
      result.weights[name] = tensor;

  Quantizer quantizer(source.front(), body, result, scheme, recipe, samples);
  std::optional<Snapshot> snapshot;
  if (journal)
    snapshot.emplace(
        Snapshot{source.front(), function, result, quantizer, *journal});
  if (finished)
    snapshot->restore();

  int64_t tokens =
      samples.empty() ? 0 : std::ssize(samples) * std::ssize(samples.front());
  auto getWork = [&](Operation *op) { return countFlops(op, recipe, tokens); };
  Progress progress(listener, "quantizing",
                    llvm::sum_of(llvm::map_range(
                        llvm::make_pointer_range(source.front()), getWork)));

  for (auto [index, ops] : llvm::enumerate(blocks)) {
    if (index < finished) {
      progress.skip(llvm::sum_of(llvm::map_range(ops, getWork)));
      continue;
    }
    if (surveys)
      for (Operation *op : ops)
        balance(op, result.weights);

    size_t before = body.getOperations().size();
    quantizer.startBlock(seed * blocks.size() + index);
    for (Operation *op : ops) {
      if (Error error = quantizer.convert(op))
        return error;
      if (Error error = progress.advance(getWork(op)))
        return error;
    }
    // The last block goes straight to the output.
    if (snapshot && index + 1 < blocks.size())
      if (Error error = snapshot->save(index + 1,
                                       llvm::to_vector(llvm::make_pointer_range(
                                           llvm::drop_begin(body, before)))))
        return error;
  }
  source.erase();
  return result;
}
