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

static bool readsCache(Operation &op) {
  return llvm::any_of(op.getOperandTypes(), llvm::IsaPred<CacheType>);
}

static Matrix evaluateBySequence(Operation *op,
                                 function_ref<const Matrix &(Value)> lookUp,
                                 ArrayRef<Interpreter::Request> requests) {
  Matrix result;
  for (const Interpreter::Request &request : requests) {
    // A std::map, since references to its entries must outlast insertions.
    std::map<void *, Matrix> own;
    auto lookUpOwn = [&](Value value) -> const Matrix & {
      return own[value.getAsOpaquePointer()] =
                 lookUp(value).sliceRows(result.rows(), request.rows);
    };
    result.appendRows(evaluate(op, lookUpOwn, request.rows, *request.history));
  }
  return result;
}

Matrix Interpreter::run(Matrix input, ArrayRef<Request> requests) const {
  RecyclingScope recycling;
  SmallVector<int32_t> wanted;
  int64_t end = 0;
  for (const Request &request : requests) {
    end += request.rows;
    llvm::append_range(wanted, llvm::seq<int32_t>(end - request.wanted, end));
  }
  int64_t cacheReaders = llvm::count_if(signature.getOps(), readsCache);

  DenseMap<Value, Matrix> live;
  live[signature.input] = std::move(input);
  auto lookUp = [&](Value value) -> const Matrix & {
    return weights.contains(value) ? weights.at(value) : live.at(value);
  };

  // Once no op is left that mixes rows, only the wanted ones go on.
  auto dropOtherRows = [&] {
    for (Matrix &rows : llvm::make_second_range(live))
      rows = rows.gatherRows(wanted);
  };
  if (cacheReaders == 0)
    dropOtherRows();

  SequenceHistory none;
  for (Operation &op : signature.getOps()) {
    if (isWeight(&op))
      continue;
    for (Value operand : op.getOperands())
      if (isWeight(operand.getDefiningOp()) && !weights.contains(operand))
        live[operand] = Weight::read(operand, model.weights).dequantize();
    Matrix result = readsCache(op) ? evaluateBySequence(&op, lookUp, requests)
                                   : evaluate(&op, lookUp, /*rows=*/0, none);
    live[op.getResult(0)] = std::move(result);
    for (Value operand : op.getOperands())
      if (isLastUse(operand, &op) || isWeight(operand.getDefiningOp()))
        live.erase(operand);
    if (readsCache(op) && --cacheReaders == 0)
      dropOtherRows();
  }
  for (const Request &request : requests)
    request.history->length += request.rows;
  return std::move(live[signature.result]);
}
