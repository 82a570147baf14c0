//===- RPTQOps.cpp - Verifiers and folders --------------------------------===//

#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"

#include "ExactFloats.h"
#include "mlir/IR/OpImplementation.h"

using namespace mlir;
using namespace mlir::rptq;

#define GET_OP_CLASSES
#include "rptq/Dialect/RPTQ/IR/RPTQOps.cpp.inc"

LogicalResult rptq::verifyNoStrayAttributes(Operation *op) {
  for (NamedAttribute attribute : op->getDiscardableAttrs())
    if (!attribute.getNameDialect())
      return op->emitOpError("has no attribute ") << attribute.getName();
  return success();
}

LogicalResult rptq::verifyClustersCoverColumns(Operation *op) {
  // (quantized_c6)
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!type || !getQuantization(type))
      continue;
    int64_t covered =
        llvm::sum_of(getQuantization(type).getClusterSizes(), int64_t{0});
    if (covered != getNumChannels(type))
      return op->emitOpError("expected clusters that cover ")
             << getNumChannels(type) << " channels, but they cover " << covered;
  }
  return success();
}

/// Checks that `value`, if there is one, has `expected` channels.
static LogicalResult verifyChannels(Operation *op, StringRef role, Value value,
                                    int64_t expected) {
  if (!value || getNumChannels(value.getType()) == expected)
    return success();
  return op->emitOpError("expected the ")
         << role << " to have " << expected << " channels, but got "
         << getNumChannels(value.getType());
}

static LogicalResult verifySameClusters(Operation *op, StringRef roles,
                                        Type lhs, Type rhs) {
  QuantizedType left = getQuantization(lhs);
  QuantizedType right = getQuantization(rhs);
  if (!left || !right || left.getClusterSizes() == right.getClusterSizes())
    return success();
  return op->emitOpError("expected ")
         << roles << " to have the same clusters, but got ["
         << left.getClusterSizes() << "] and [" << right.getClusterSizes()
         << "]";
}

static LogicalResult verifyPositive(Operation *op, StringRef name,
                                    const APFloat &value) {
  if (value.isFiniteNonZero() && !value.isNegative())
    return success();
  return op->emitOpError("expected a positive ")
         << name << ", but got " << value.convertToFloat();
}

LogicalResult ConstantOp::verify() {
  auto verifyData = [&](StringRef name, DenseElementsAttr data,
                        ArrayRef<int64_t> shape,
                        Type element) -> LogicalResult {
    auto expected = RankedTensorType::get(shape, element);
    if (data && data.getType() == expected)
      return success();
    return emitOpError("expected ") << name << " of type " << expected;
  };

  Builder builder(getContext());
  Type code = builder.getIntegerType(8, /*isSigned=*/false);
  QuantizedType quantized = getQuantization(getType());
  // (constant_c1)
  if (failed(verifyData("values", getValues(), getType().getShape(),
                        quantized ? code : builder.getF32Type())))
    return failure();
  // (constant_c2)
  if (!quantized) {
    if (getScales() || getZeroPoints())
      return emitOpError("has scales, but its result is not quantized");
    return success();
  }
  std::array shape = {getType().getDimSize(0), quantized.getNumClusters()};
  return success(
      succeeded(verifyData("scales", getScalesAttr(), shape,
                           builder.getBF16Type())) &&
      succeeded(verifyData("zero points", getZeroPointsAttr(), shape, code)));
}

OpFoldResult ReorderOp::fold(FoldAdaptor) {
  // reorder(x : A -> A) => x
  if (getInput().getType() == getType())
    return getInput();
  // reorder(reorder(x)) => reorder(x)
  if (auto inner = getInput().getDefiningOp<ReorderOp>()) {
    getInputMutable().assign(inner.getInput());
    return getResult();
  }
  return {};
}

LogicalResult HadamardOp::verify() {
  // (hadamard_c1)
  int64_t channels = getNumChannels(getType());
  if (!llvm::isPowerOf2_64(getSize()) || getSize() > 1024 ||
      channels % getSize() != 0)
    return emitOpError("expected a power of two up to 1024 that divides ")
           << channels << " channels, but got " << getSizeAttr().getInt();

  // (hadamard_c2)
  if (getOrder() && std::ssize(getOrderAttr().getChannels()) != channels)
    return emitOpError("expected an order of ")
           << channels << " channels, but got "
           << getOrderAttr().getChannels().size();
  return success();
}

LogicalResult EmbeddingOp::verify() {
  // (embedding_c1)
  return verifyChannels(*this, "result", getResult(),
                        getNumChannels(getTable().getType()));
}

LogicalResult LayerNormOp::verify() {
  // (layer_norm_c1)
  int64_t channels = getNumChannels(getType());
  if (failed(verifyChannels(*this, "weight", getWeight(), channels)) ||
      failed(verifyChannels(*this, "bias", getBias(), channels)))
    return failure();
  // (layer_norm_c2)
  return verifyPositive(*this, "epsilon", getEpsilon());
}

static LogicalResult verifyShortlist(LinearOp op, ShortlistAttr shortlist) {
  QuantizedType weight = getQuantization(op.getWeight().getType());
  if (!weight || getQuantization(op.getType()) || op.getActivation() ||
      op.getMultiplier() || op.getResidual())
    return op.emitOpError(
        "expected a shortlist only with a quantized weight and no epilogue");
  auto verifyBelow = [&](StringRef name, int64_t count,
                         int64_t end) -> LogicalResult {
    if (count >= 1 && count < end)
      return success();
    return op.emitOpError("expected a shortlist with 1 to ")
           << end - 1 << " " << name << ", but got " << count;
  };
  return success(
      succeeded(verifyBelow("groups", shortlist.getGroups(),
                            getNumChannels(op.getType()))) &&
      succeeded(verifyBelow("exact clusters", shortlist.getExactClusters(),
                            weight.getNumClusters())) &&
      succeeded(verifyBelow("bits", shortlist.getBits(), weight.getBits())));
}

LogicalResult LinearOp::verify() {
  ArrayRef<int64_t> shape = getWeight().getType().getShape();
  // (linear_c1)
  if (failed(verifyChannels(*this, "input", getInput(), shape[1])))
    return failure();
  // (linear_c2)
  if (failed(verifyChannels(*this, "result", getResult(), shape[0])) ||
      failed(verifyChannels(*this, "bias", getBias(), shape[0])) ||
      failed(verifyChannels(*this, "multiplier", getMultiplier(), shape[0])) ||
      failed(verifyChannels(*this, "residual", getResidual(), shape[0])))
    return failure();
  // (linear_c4)
  if (getShortlist() && failed(verifyShortlist(*this, getShortlistAttr())))
    return failure();
  // (linear_c3)
  return verifySameClusters(*this, "input and weight", getInput().getType(),
                            getWeight().getType());
}

LogicalResult RopeOp::verify() {
  // (rope_c1)
  int64_t channels = getNumChannels(getType());
  int64_t headSize = 2 * std::ssize(getFrequencies());
  if (headSize == 0 || channels % headSize != 0)
    return emitOpError("cannot split ")
           << channels << " channels into heads of " << headSize;
  // (rope_c3)
  for (float frequency : getFrequencies())
    if (std::isnan(frequency) || frequency < 0 || frequency > 4)
      return emitOpError("expected a frequency from 0 to 4, but got ")
             << frequency;
  // (rope_c2)
  return verifyChannels(*this, "bias", getBias(), channels);
}

/// The query's zero points leave a term for each key, which a group shares.
static LogicalResult verifyGroupsShareScales(AttentionOp op) {
  QuantizedType query = getQuantization(op.getQuery().getType());
  if (!query || !query.isStatic())
    return success();
  DenseMap<int32_t, std::pair<float, int32_t>> first;
  for (auto [cluster, source] : llvm::enumerate(
           getRepeatedClusters(getQuantization(op.getKey().getType()),
                               op.getHeadSize(), op.getGroupSize()))) {
    std::pair grid(query.getScales()[cluster], query.getZeroPoints()[cluster]);
    if (first.try_emplace(source, grid).first->second != grid)
      return op.emitOpError("cluster ")
             << cluster
             << " of the query has another scale or zero point than the first "
                "head of its group";
  }
  return success();
}

static LogicalResult verifyClustersInHeads(AttentionOp op, const Axis &axis) {
  QuantizedType type = getQuantization(axis.getType());
  int64_t headSize = op.getHeadSize();
  SmallVector<int32_t> bounds = type.getClusterBounds();
  for (auto [cluster, size] : llvm::enumerate(type.getClusterSizes())) {
    if (bounds[cluster] / headSize != (bounds[cluster + 1] - 1) / headSize)
      return op.emitOpError("cluster ")
             << cluster << " of " << axis.role << " crosses a head";
    if (!type.isStatic() && size != headSize)
      return op.emitOpError("expected each ")
             << stringifyScaling(type.getScaling()) << " cluster of "
             << axis.role << " to be a head of " << headSize
             << " channels, but got " << size;
  }
  return success();
}

LogicalResult AttentionOp::verify() {
  // (attention_c1)
  if (getNumChannels(getType()) % getHeads() != 0)
    return emitOpError("cannot split ")
           << getNumChannels(getType()) << " channels into " << getHeads()
           << " heads";
  int64_t keyChannels = getNumChannels(getKey().getType());
  if (keyChannels % getHeadSize() != 0 ||
      getNumChannels(getType()) % keyChannels != 0)
    return emitOpError("cannot share ")
           << keyChannels << " channels of keys among " << getHeads()
           << " heads of " << getHeadSize();

  // (attention_c3)
  QuantizedType first;
  for (Value operand : {getQuery(), getKey(), getValue()}) {
    QuantizedType type = getQuantization(operand.getType());
    if (!type && getQuantization(getQuery().getType()))
      return emitOpError("expected a quantized key and value, like the query");
    if (type && first && type.isStatic() != first.isStatic())
      return emitOpError("cannot mix ")
             << stringifyScaling(first.getScaling()) << " and "
             << stringifyScaling(type.getScaling()) << " operands";
    first = first ? first : type;
  }

  for (const OrderConstraint &constraint : getOrderConstraints()) {
    for (const Axis &axis : constraint.axes) {
      // (attention_c2)
      if (auto position = findCrossing(axis.getOrder(), getHeadSize())) {
        int64_t channel = getChannel(axis.getOrder(), *position);
        return emitOpError("the order of ")
               << axis.role << " crosses a head: channel " << channel
               << " moves from head " << channel / getHeadSize() << " to head "
               << *position / getHeadSize();
      }
      // (attention_c4)
      if (axis.value != getResult() && getQuantization(axis.getType()) &&
          failed(verifyClustersInHeads(*this, axis)))
        return failure();
    }
  }
  // (attention_c5)
  if (failed(verifySameClusters(*this, "query and key", getQuery().getType(),
                                repeatForGroups(getKey().getType()))) ||
      failed(verifyGroupsShareScales(*this)))
    return failure();
  // (attention_c6)
  return verifyPositive(*this, "scale", getScale());
}
