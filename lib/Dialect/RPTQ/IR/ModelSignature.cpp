//===- ModelSignature.cpp - A module as a runnable model ------------------===//

#include "rptq/Dialect/RPTQ/IR/ModelSignature.h"

#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"

using namespace mlir;
using namespace mlir::rptq;

/// The context of a model that does not state one: positions are 32-bit.
static constexpr int64_t kLongestContext = std::numeric_limits<int32_t>::max();

/// The least of `limit` and the rows of the tables that `indices` looks up.
static int64_t limitByTables(Value indices, int64_t limit) {
  for (Operation *user : indices.getUsers())
    if (auto lookup = dyn_cast<EmbeddingOp>(user))
      limit = std::min(limit, lookup.getTable().getType().getDimSize(0));
  return limit;
}

static LogicalResult verifyForm(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("a model's function must have one block");
  for (Operation &op : function.front().without_terminator())
    if (!isa_and_present<RPTQDialect>(op.getDialect()))
      return op.emitOpError("is not allowed: a model holds only RPTQ ops");

  ArrayRef<Type> inputs = function.getArgumentTypes();
  if (inputs.size() == 2 && isa<CacheType>(inputs.back()))
    inputs = inputs.drop_back();
  ArrayRef<Type> results = function.getResultTypes();
  if (inputs.size() != 1 || !(isIndices(inputs[0]) || isFloatRows(inputs[0])) ||
      results.size() != 1 || !isFloatRows(results[0]))
    return function.emitError("a model takes tokens or float rows, then "
                              "optionally a cache, and returns float rows, "
                              "but got ")
           << function.getFunctionType();
  return success();
}

FailureOr<ModelSignature> ModelSignature::get(ModuleOp module) {
  Block::OpListType &ops = module.getBody()->getOperations();
  if (!llvm::hasSingleElement(ops) || !isa<func::FuncOp>(ops.front()))
    return emitError(module.getLoc(),
                     "a model's module must hold one function and no more");
  ModelSignature model;
  model.function = cast<func::FuncOp>(ops.front());
  if (failed(verifyNoStrayAttributes(module)) ||
      failed(verifyNoStrayAttributes(model.function)) ||
      failed(verifyForm(model.function)))
    return failure();

  model.input = model.function.getArgument(0);
  model.result = model.function.front().getTerminator()->getOperand(0);
  model.outputWidth = getNumChannels(model.result.getType());
  if (isIndices(model.input.getType()))
    model.vocabularySize = limitByTables(model.input, kLongestContext);
  else
    model.inputWidth = getNumChannels(model.input.getType());

  auto *dialect = module.getContext()->getOrLoadDialect<RPTQDialect>();
  model.contextLength = kLongestContext;
  if (IntegerAttr stated =
          dialect->getContextLengthAttrHelper().getAttr(module))
    model.contextLength = std::min(stated.getInt(), kLongestContext);
  for (PositionsOp positions : model.function.getOps<PositionsOp>())
    model.contextLength = limitByTables(positions, model.contextLength);
  if (DenseI32ArrayAttr tokens =
          dialect->getEndTokensAttrHelper().getAttr(module))
    model.endTokens = tokens.asArrayRef();
  return model;
}
