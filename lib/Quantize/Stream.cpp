//===- Stream.cpp - All samples, one op at a time -------------------------===//

#include "Stream.h"

#include "Layers.h"
#include "rptq/Model/Weight.h"
#include "llvm/Support/Parallel.h"

using namespace mlir;
using namespace mlir::rptq;

Expected<Matrix>
rptq::evaluateOnSample(Operation *op,
                       function_ref<const Matrix &(Value)> lookUp,
                       int64_t length, Precision precision) {
  SequenceHistory history;
  Matrix result = evaluate(op, lookUp, length, history, precision);
  if (!isFinite(result))
    return makeError("the output of '{0}' holds NaN or infinity",
                     getLayerName(op));
  return result;
}

size_t rptq::countSamplesAtOnce(size_t count) {
  // Each takes memory for its own temporaries.
  constexpr size_t kMost = 8;
  size_t threads = llvm::parallel::getThreadCount();
  return threads <= std::min(count, kMost) ? threads : 1;
}

Error rptq::workAtOnce(size_t first, size_t last,
                       function_ref<Error(size_t)> work) {
  if (last - first == 1)
    return work(first);
  std::vector<std::optional<std::string>> failures(last - first);
  llvm::parallelFor(first, last, [&](size_t index) {
    if (Error error = work(index))
      failures[index - first] = llvm::toString(std::move(error));
  });
  for (const std::optional<std::string> &failure : failures)
    if (failure)
      return makeError("{0}", *failure);
  return Error::success();
}

SmallVector<Value> rptq::getSpentOperands(Operation *op) {
  return llvm::filter_to_vector(
      op->getOperands(), [&](Value operand) { return isLastUse(operand, op); });
}

Stream::Stream(Value input, ArrayRef<Tokens> calibration,
               ArrayRef<Tokens> heldOut)
    : numHeldOut(heldOut.size()) {
  live[input] = std::make_shared<Activations>();
  for (const Tokens &sample :
       llvm::concat<const Tokens>(calibration, heldOut)) {
    lengths.push_back(std::ssize(sample));
    live[input]->push_back(toIndexColumn(sample));
  }
}

Error Stream::evaluate(Operation *op, const TensorStore &weights,
                       ArrayRef<Value> spent, Precision precision) {
  DenseMap<Value, Matrix> loaded;
  for (Value operand : op->getOperands())
    if (isWeight(operand.getDefiningOp()) && !lengths.empty())
      loaded[operand] = Weight::read(operand, weights).dequantize();

  auto results = std::make_shared<Activations>(lengths.size());
  auto evaluateOne = [&](size_t sample) {
    auto lookUp = [&](Value value) -> const Matrix & {
      return loaded.contains(value) ? loaded.at(value)
                                    : (*live.at(value))[sample];
    };
    Error error = evaluateOnSample(op, lookUp, lengths[sample], precision)
                      .moveInto((*results)[sample]);
    for (Value value : spent)
      if (value && live.contains(value) && live.at(value).use_count() == 1)
        (*live.at(value))[sample] = {};
    return error;
  };
  size_t count = lengths.size();
  size_t step = countSamplesAtOnce(count) > 1 ? count : 1;
  for (size_t first = 0; first < count; first += step)
    if (Error error = workAtOnce(first, first + step, evaluateOne))
      return error;
  for (Value value : spent)
    if (value)
      live.erase(value);
  live[op->getResult(0)] = std::move(results);
  return Error::success();
}

Stream Stream::keepHeldOut() const {
  Stream copy = *this;
  copy.lengths = llvm::to_vector(ArrayRef(lengths).take_back(numHeldOut));
  for (auto &[value, activations] : copy.live)
    activations = std::make_shared<Activations>(getHeldOut(value).vec());
  return copy;
}

static std::string getTensorName(StringRef stream, size_t value,
                                 size_t sample) {
  return llvm::formatv("{0}.{1}.{2}", stream, value, sample);
}

void Stream::save(StringRef name, ArrayRef<Value> values,
                  TensorStore &store) const {
  for (auto [index, value] : llvm::enumerate(values)) {
    if (!live.contains(value))
      continue;
    for (auto [sample, matrix] : llvm::enumerate(*live.at(value)))
      store[getTensorName(name, index, sample)] = {
          .shape = {matrix.rows(), matrix.columns()},
          .loadFloats = [&matrix] { return matrix; }};
  }
}

void Stream::restore(StringRef name, ArrayRef<Value> values,
                     const TensorStore &store) {
  live.clear();
  for (auto [index, value] : llvm::enumerate(values)) {
    if (!store.contains(getTensorName(name, index, 0)))
      continue;
    live[value] = std::make_shared<Activations>();
    for (size_t sample = 0; sample < lengths.size(); ++sample)
      live[value]->push_back(
          store.at(getTensorName(name, index, sample)).loadFloats());
  }
}
