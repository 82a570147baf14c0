//===- Weight.cpp - The data of a parameter or constant -------------------===//
//
// A quantized parameter `w` is three tensors, all in natural order: `w.codes`,
// where each row is a stream of bits that starts at the lowest bit of a byte,
// `w.scales` and `w.zero_points`.
//
//===----------------------------------------------------------------------===//

#include "rptq/Model/Weight.h"

using namespace mlir;
using namespace mlir::rptq;

namespace {
struct PartNames {
  explicit PartNames(StringRef name)
      : codes((name + ".codes").str()), scales((name + ".scales").str()),
        zeroPoints((name + ".zero_points").str()) {}

  std::string codes;
  std::string scales;
  std::string zeroPoints;
};
} // namespace

static int64_t getPackedBytes(int64_t columns, unsigned bits) {
  return llvm::divideCeilSigned(columns * bits, 8);
}

static ByteMatrix packBits(const ByteMatrix &codes, unsigned bits) {
  ByteMatrix packed(codes.rows(), getPackedBytes(codes.columns(), bits));
  for (int64_t i = 0; i < codes.rows(); ++i) {
    for (int64_t j = 0; j < codes.columns(); ++j) {
      int64_t bit = j * bits;
      unsigned shifted = codes[i, j] << (bit % 8);
      packed[i, bit / 8] |= shifted;
      packed[i, (bit + bits - 1) / 8] |= shifted >> 8;
    }
  }
  return packed;
}

static ByteMatrix unpackBits(const ByteMatrix &packed, int64_t columns,
                             unsigned bits) {
  ByteMatrix codes(packed.rows(), columns);
  for (int64_t i = 0; i < codes.rows(); ++i) {
    const uint8_t *bytes = packed.row(i).data();
    uint64_t bit = 0;
    for (uint8_t &code : codes.row(i)) {
      unsigned pair = bytes[bit / 8] | bytes[(bit + bits - 1) / 8] << 8;
      code = (pair >> (bit % 8)) & ((1U << bits) - 1);
      bit += bits;
    }
  }
  return codes;
}

template <typename Element, typename T = Element>
static MatrixOf<T> toMatrix(DenseElementsAttr data) {
  int64_t columns = getNumChannels(data.getType());
  MatrixOf<T> matrix(data.getNumElements() / columns, columns);
  for (auto [to, from] : llvm::zip(matrix.flat(), data.getValues<Element>())) {
    if constexpr (std::is_same_v<Element, APFloat>)
      to = from.convertToFloat();
    else
      to = from;
  }
  return matrix;
}

static Weight readInNaturalOrder(Value value, const TensorStore &store) {
  Weight weight = {cast<RankedTensorType>(value.getType())};
  QuantizedType quantized = getQuantization(weight.type);
  if (auto constant = value.getDefiningOp<ConstantOp>()) {
    if (!quantized) {
      weight.values = toMatrix<float>(constant.getValues());
      return weight;
    }
    weight.codes = toMatrix<uint8_t>(constant.getValues());
    weight.scales = toMatrix<APFloat, float>(constant.getScalesAttr());
    weight.zeroPoints = toMatrix<uint8_t>(constant.getZeroPointsAttr());
    return weight;
  }

  StringRef name = value.getDefiningOp<ParameterOp>().getName();
  if (!quantized) {
    weight.values = store.at(name.str()).loadFloats();
    return weight;
  }
  PartNames parts(name);
  weight.codes = unpackBits(store.at(parts.codes).loadBytes(),
                            getNumChannels(weight.type), quantized.getBits());
  weight.scales = store.at(parts.scales).loadFloats();
  weight.zeroPoints = store.at(parts.zeroPoints).loadBytes();
  return weight;
}

/// Moves `weight` from natural order to that of its type, or back.
static void reorder(Weight &weight, bool toNatural) {
  auto getSources = [&](OrderAttr order) {
    int64_t size = std::ssize(order.getChannels());
    return toNatural ? getSourcePositions(order, {}, size)
                     : getSourcePositions({}, order, size);
  };
  bool isFloat = !getQuantization(weight.type);
  if (OrderAttr order = getOrder(weight.type)) {
    if (isFloat)
      weight.values = weight.values.gatherColumns(getSources(order));
    else
      weight.codes = weight.codes.gatherColumns(getSources(order));
  }
  if (weight.type.getRank() != 2 || !getOrder(weight.type, 0))
    return;
  SmallVector<int32_t> rows = getSources(getOrder(weight.type, 0));
  if (isFloat) {
    weight.values = weight.values.gatherRows(rows);
    return;
  }
  weight.codes = weight.codes.gatherRows(rows);
  weight.scales = weight.scales.gatherRows(rows);
  weight.zeroPoints = weight.zeroPoints.gatherRows(rows);
}

Weight Weight::read(Value value, const TensorStore &store) {
  Weight weight = readInNaturalOrder(value, store);
  reorder(weight, /*toNatural=*/false);
  return weight;
}

void Weight::write(StringRef name, TensorStore &store) const {
  Weight natural = *this;
  reorder(natural, /*toNatural=*/true);
  QuantizedType quantized = getQuantization(type);
  if (!quantized) {
    store[name.str()] = LazyTensor::of(llvm::to_vector(type.getShape()),
                                       std::move(natural.values));
    return;
  }
  PartNames parts(name);
  store[parts.codes] =
      LazyTensor::of(packBits(natural.codes, quantized.getBits()));
  store[parts.scales] = LazyTensor::of(std::move(natural.scales));
  store[parts.scales].dtype = "BF16";
  store[parts.zeroPoints] = LazyTensor::of(std::move(natural.zeroPoints));
}

Matrix Weight::dequantize() && {
  QuantizedType quantized = getQuantization(type);
  if (!quantized)
    return std::move(values);
  Matrix result(codes.rows(), codes.columns());
  SmallVector<int32_t> bounds = quantized.getClusterBounds();
  for (int64_t i = 0; i < result.rows(); ++i) {
    for (int64_t cluster = 0; cluster < scales.columns(); ++cluster) {
      float scale = scales[i, cluster];
      int zeroPoint = zeroPoints[i, cluster];
      for (int64_t j = bounds[cluster]; j < bounds[cluster + 1]; ++j)
        result[i, j] = scale * static_cast<float>(codes[i, j] - zeroPoint);
    }
  }
  return result;
}

static Error verifyStored(ParameterOp op, const TensorStore &store) {
  ArrayRef<int64_t> shape = op.getType().getShape();
  QuantizedType quantized = getQuantization(op.getType());
  if (!quantized)
    return findTensor(store, op.getName(), shape).takeError();

  PartNames parts(op.getName());
  std::array packed = {shape[0], getPackedBytes(shape[1], quantized.getBits())};
  std::array byCluster = {shape[0], quantized.getNumClusters()};
  if (Error error =
          findTensor(store, parts.codes, packed, /*isBytes=*/true).takeError())
    return error;
  Expected<LazyTensor> scales = findTensor(store, parts.scales, byCluster);
  if (!scales)
    return scales.takeError();
  if (scales->dtype != "BF16")
    return makeError("tensor '{0}' has type {1}, but BF16 was expected",
                     parts.scales, scales->dtype);
  return findTensor(store, parts.zeroPoints, byCluster, /*isBytes=*/true)
      .takeError();
}

static Error verifyWeight(Operation *op, const TensorStore &store) {
  std::string name = "a constant";
  if (auto parameter = dyn_cast<ParameterOp>(op)) {
    name = llvm::formatv("tensor '{0}'", parameter.getName());
    if (Error error = verifyStored(parameter, store))
      return error;
  }
  Weight weight = readInNaturalOrder(op->getResult(0), store);
  if (!isFinite(weight.values) || !isFinite(weight.scales))
    return makeError("{0} holds NaN or infinity", name);
  if (QuantizedType quantized = getQuantization(weight.type)) {
    uint8_t largest = std::max(*llvm::max_element(weight.codes.flat()),
                               *llvm::max_element(weight.zeroPoints.flat()));
    if (largest > quantized.getMaxCode())
      return makeError("{0} holds {1}, which does not fit in {2} bits", name,
                       unsigned{largest}, quantized.getBits());
  }
  return Error::success();
}

Error rptq::verifyWeights(Operation *root, const TensorStore &store,
                          const ProgressFn &listener) {
  SmallVector<Operation *> weights;
  root->walk([&](Operation *op) {
    if (isWeight(op))
      weights.push_back(op);
  });
  Progress progress(listener, "checking", static_cast<double>(weights.size()));
  for (Operation *op : weights) {
    if (Error error = verifyWeight(op, store))
      return error;
    if (Error error = progress.advance(1))
      return error;
  }
  return Error::success();
}

TensorStore rptq::getUsedTensors(Operation *root, const TensorStore &store) {
  TensorStore used;
  root->walk([&](ParameterOp op) {
    PartNames parts(op.getName());
    SmallVector<std::string> names = {op.getName().str()};
    if (getQuantization(op.getType()))
      names = {parts.codes, parts.scales, parts.zeroPoints};
    for (const std::string &name : names)
      if (auto tensor = store.find(name); tensor != store.end())
        used.insert(*tensor);
  });
  return used;
}
