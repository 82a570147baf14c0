//===- Stream.cpp - All samples, one op at a time -------------------------===//

#include "Stream.h"

#include "rptq/Model/Weight.h"

using namespace mlir;
using namespace mlir::rptq;

StringRef rptq::getLayerName(Operation *op) {
  auto location = dyn_cast<NameLoc>(op->getLoc());
  return location ? location.getName().getValue()
                  : op->getName().getStringRef();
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

Error Stream::evaluate(Operation *op) {
  DenseMap<Value, Matrix> loaded;
  for (Value operand : op->getOperands())
    if (isWeight(operand.getDefiningOp()) && !lengths.empty())
      loaded[operand] = Weight::read(operand, weights).dequantize();

  std::vector<Matrix> results;
  for (auto [sample, length] : llvm::enumerate(lengths)) {
    auto lookUp = [&](Value value) -> const Matrix & {
      return loaded.contains(value) ? loaded.at(value) : live.at(value)[sample];
    };
    SequenceHistory history;
    results.push_back(rptq::evaluate(op, lookUp, length, history));
    if (!isFinite(results.back()))
      return makeError("the output of '{0}' holds NaN or infinity",
                       getLayerName(op));
  }
  live[op->getResult(0)] = std::move(results);
  return Error::success();
}

void Stream::releaseOperands(Operation *op) {
  for (Value operand : op->getOperands())
    if (isLastUse(operand, op))
      release(operand);
}
