//===- Quantize.cpp - Quantize a model, block by block --------------------===//

#include "rptq/Quantize/Quantize.h"

#include "Allotment.h"
#include "BlockCheck.h"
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
  Error save(size_t blocks, const TensorStore &finished) const;
  void restore() const;

  Block &source;
  func::FuncOp result;
  Model &model;
  Frontier &frontier;
  Journal &journal;
};
} // namespace

/// `finished` are the tensors that are new since the last time.
Error Snapshot::save(size_t blocks, const TensorStore &finished) const {
  SmallVector<Value> from = listValues(source);
  SmallVector<Value> to = listValues(result->getRegion(0).front());
  TensorStore streams;

  frontier.exact.save("exact", from, streams);
  frontier.rounded.save("rounded", to, streams);

  DenseMap<Value, size_t> places;
  for (auto [index, value] : llvm::enumerate(to))
    places[value] = index;
  std::map<size_t, size_t> mapping;
  for (auto [index, value] : llvm::enumerate(from))
    if (frontier.mapping.contains(value))
      mapping[index] = places.at(frontier.mapping.lookup(value));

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

  frontier.exact.restore("exact", from, journal.working);
  frontier.rounded.restore("rounded", to, journal.working);
  for (auto [key, place] :
       journal.state.at("mapping").get<std::map<size_t, size_t>>())
    frontier.mapping.map(from[key], to[place]);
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

/// Moves `block` to the end of `body`, which is that of `model`.
static void append(QuantizedBlock &block, Block &body, Model &model) {
  body.getOperations().splice(body.end(), block.ops->getOperations());
  for (const auto &[name, tensor] : block.weights)
    model.weights[name] = tensor;
  for (auto &[kind, entries] : block.record.items())
    for (Json &entry : entries)
      (*model.record)[kind].push_back(std::move(entry));
  llvm::append_range(model.provenance->notes, block.notes);
}

static Frontier startFrontier(Block &source, Block &body, const Recipe &recipe,
                              const Samples &samples) {
  ArrayRef<Tokens> all = samples.calibration;
  ArrayRef<Tokens> heldOut =
      recipe.undoesHarm ? ArrayRef(samples.heldOut) : ArrayRef<Tokens>();
  Frontier frontier = {
      {},
      Stream(source.getArgument(0),
             recipe.corrects || recipe.smooths ? all : all.take_front(),
             heldOut),
      Stream(body.getArgument(0), all, heldOut)};
  frontier.mapping.map(source.getArguments(), body.getArguments());
  return frontier;
}

Expected<Model> rptq::quantize(const Model &model, const Scheme &scheme,
                               Recipe recipe, const Samples &samples,
                               uint64_t seed, const ProgressFn &listener,
                               Journal *journal) {
  // A model that has only shapes has no samples to survey.
  if (samples.calibration.empty())
    recipe.surveys = recipe.balances = recipe.undoesHarm = false;

  Model result = {model.module.get().clone(), model.weights, model.sourceFolder,
                  Provenance{scheme.text, recipe.name,
                             std::ssize(samples.calibration), seed},
                  std::make_shared<Json>(Json{{"sites", Json::array()},
                                              {"errors", Json::array()}})};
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
  if (recipe.surveys && !finished)
    if (Error error =
            survey(blocks, result.weights, samples, *journal, listener))
      return error;
  if (journal)
    for (const auto &[name, tensor] : journal->results)
      result.weights[name] = tensor;
  DenseMap<Operation *, unsigned> allotted;
  if (recipe.allots)
    allotted = allotBits(source.front(), scheme, result.weights);

  Frontier frontier = startFrontier(source.front(), body, recipe, samples);
  std::optional<Snapshot> snapshot;
  if (journal)
    snapshot.emplace(
        Snapshot{source.front(), function, result, frontier, *journal});
  if (finished)
    snapshot->restore();

  int64_t tokens =
      llvm::sum_of(llvm::map_range(samples.calibration, [](const Tokens &each) {
        return std::ssize(each);
      }));
  auto getWork = [&](Operation *op) {
    return op ? countFlops(op, recipe, tokens) : 0;
  };
  Progress progress(listener, recipe.calibrates ? "quantizing" : "rounding",
                    llvm::sum_of(llvm::map_range(
                        llvm::make_pointer_range(source.front()), getWork)));
  auto onDone = [&](Operation *op) { return progress.advance(getWork(op)); };

  for (auto [index, ops] : llvm::enumerate(blocks)) {
    if (index < finished) {
      progress.skip(llvm::sum_of(llvm::map_range(ops, getWork)));
      continue;
    }
    // The head's block is judged with the whole model, and is not journalled.
    bool isLast = index + 1 == blocks.size();
    BlockTask task = {ops, result.weights, scheme, allotted,
                      seed * blocks.size() + index};
    Expected<QuantizedBlock> block =
        recipe.undoesHarm && !isLast
            ? quantizeWithoutHarm(task, recipe, frontier, onDone)
            : quantizeBlock(task, recipe, std::move(frontier), onDone);
    if (!block)
      return block.takeError();
    append(*block, body, result);
    frontier = std::move(block->frontier);
    if (snapshot && !isLast)
      if (Error error = snapshot->save(index + 1, block->weights))
        return error;
  }
  source.erase();
  return result;
}

Expected<std::vector<Matrix>> rptq::computeLogits(const Model &model,
                                                  ArrayRef<Tokens> samples,
                                                  Progress &progress) {
  ModelSignature signature = *ModelSignature::get(*model.module);
  Stream stream(signature.input, samples, {});
  double share = 1 / static_cast<double>(llvm::range_size(signature.getOps()));
  for (Operation &op : signature.getOps()) {
    if (!isWeight(&op))
      if (Error error =
              stream.evaluate(&op, model.weights, getSpentOperands(&op)))
        return error;
    if (Error error = progress.advance(share))
      return error;
  }
  return std::move(stream).take(signature.result);
}
