//===- Interpreter.cpp - Run a whole model --------------------------------===//

#include "rptq/Interpreter/Interpreter.h"

#include "rptq/Model/Weight.h"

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
  for (Operation &op : signature.getOps())
    if (isWeight(&op))
      weights[op.getResult(0)] =
          Weight::read(op.getResult(0), this->model.weights).dequantize();
}

Matrix Interpreter::run(Matrix input, SequenceHistory &history) const {
  int64_t rows = input.rows();
  DenseMap<Value, Matrix> live;
  live[signature.input] = std::move(input);
  auto lookUp = [&](Value value) -> const Matrix & {
    return isWeight(value.getDefiningOp()) ? weights.at(value) : live.at(value);
  };

  for (Operation &op : signature.getOps()) {
    if (isWeight(&op))
      continue;
    Matrix result = evaluate(&op, lookUp, rows, history);
    live[op.getResult(0)] = std::move(result);
    for (Value operand : op.getOperands())
      if (isLastUse(operand, &op))
        live.erase(operand);
  }
  history.length += rows;
  return std::move(live[signature.result]);
}
