//===- Interpreter.cpp - Run a whole model --------------------------------===//

#include "rptq/Interpreter/Interpreter.h"

#include "rptq/Model/Weight.h"
#include "rptq/Support/Resources.h"

using namespace mlir;
using namespace mlir::rptq;

Matrix rptq::toIndexColumn(ArrayRef<int32_t> indices) {
  Matrix column(std::ssize(indices), 1);
  llvm::copy(indices, column.flat().begin());
  return column;
}

bool rptq::isLastUse(Value value, Operation *user) {
  return llvm::none_of(value.getUsers(), [&](Operation *other) {
    return user->isBeforeInBlock(other);
  });
}

Expected<Interpreter> Interpreter::create(Model model) {
  Expected<ModelSignature> signature = model.verify();
  if (!signature)
    return signature.takeError();
  return Interpreter(std::move(model), *signature);
}

Interpreter::Interpreter(Model model, ModelSignature signature)
    : model(std::move(model)), signature(signature) {
  int64_t room = getAvailableMemory() / 2;
  for (Operation &op : signature.getOps()) {
    if (!isWeight(&op))
      continue;
    Value weight = op.getResult(0);
    room -= cast<ShapedType>(weight.getType()).getNumElements() *
            int64_t{sizeof(float)};
    if (room >= 0)
      weights[weight] = Weight::read(weight, this->model.weights).dequantize();
  }
}

Matrix Interpreter::run(Matrix input, SequenceHistory &history) const {
  int64_t rows = input.rows();
  DenseMap<Value, Matrix> live;
  live[signature.input] = std::move(input);
  auto lookUp = [&](Value value) -> const Matrix & {
    return weights.contains(value) ? weights.at(value) : live.at(value);
  };

  for (Operation &op : signature.getOps()) {
    if (isWeight(&op))
      continue;
    for (Value operand : op.getOperands())
      if (isWeight(operand.getDefiningOp()) && !weights.contains(operand))
        live[operand] = Weight::read(operand, model.weights).dequantize();
    Matrix result = evaluate(&op, lookUp, rows, history);
    live[op.getResult(0)] = std::move(result);
    for (Value operand : op.getOperands())
      if (isLastUse(operand, &op) || isWeight(operand.getDefiningOp()))
        live.erase(operand);
  }
  history.length += rows;
  return std::move(live[signature.result]);
}
