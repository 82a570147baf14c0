//===- Stream.cpp - All samples, one op at a time -------------------------===//

#include "Stream.h"

#include "Layers.h"
#include "rptq/Model/Weight.h"

using namespace mlir;
using namespace mlir::rptq;

Expected<Matrix> rptq::evaluateOnSample(
    Operation *op, function_ref<const Matrix &(Value)> lookUp, int64_t length) {
  SequenceHistory history;
  Matrix result = evaluate(op, lookUp, length, history);
  if (!isFinite(result))
    return makeError("the output of '{0}' holds NaN or infinity",
                     getLayerName(op));
  return result;
}

Stream::Stream(Value input, ArrayRef<Tokens> samples,
               const TensorStore &weights)
    : weights(weights) {
  std::vector<Matrix> &tokens = live[input];
  for (const Tokens &sample : samples) {
    lengths.push_back(std::ssize(sample));
    tokens.push_back(toIndexColumn(sample));
  }
}

Error Stream::evaluate(Operation *op, ArrayRef<Value> spent) {
  DenseMap<Value, Matrix> loaded;
  for (Value operand : op->getOperands())
    if (isWeight(operand.getDefiningOp()) && !lengths.empty())
      loaded[operand] = Weight::read(operand, weights).dequantize();

  std::vector<Matrix> results;
  for (auto [sample, length] : llvm::enumerate(lengths)) {
    auto lookUp = [&](Value value) -> const Matrix & {
      return loaded.contains(value) ? loaded.at(value) : live.at(value)[sample];
    };
    if (Error error = evaluateOnSample(op, lookUp, length)
                          .moveInto(results.emplace_back()))
      return error;
    for (Value value : spent)
      if (value && live.contains(value))
        live[value][sample] = {};
  }
  for (Value value : spent)
    if (value)
      live.erase(value);
  live[op->getResult(0)] = std::move(results);
  return Error::success();
}

Error Stream::evaluate(Operation *op) {
  return evaluate(op,
                  llvm::filter_to_vector(op->getOperands(), [&](Value operand) {
                    return isLastUse(operand, op);
                  }));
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
    for (auto [sample, matrix] : llvm::enumerate(live.at(value)))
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
    for (size_t sample = 0; sample < lengths.size(); ++sample)
      live[value].push_back(
          store.at(getTensorName(name, index, sample)).loadFloats());
  }
}
