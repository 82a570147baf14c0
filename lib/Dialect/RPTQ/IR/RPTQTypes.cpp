//===- RPTQTypes.cpp - Quantized elements and the cache -------------------===//

#include "rptq/Dialect/RPTQ/IR/RPTQTypes.h"

#include "ExactFloats.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::rptq;

#define GET_TYPEDEF_CLASSES
#include "rptq/Dialect/RPTQ/IR/RPTQTypes.cpp.inc"

void RPTQDialect::registerTypes() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "rptq/Dialect/RPTQ/IR/RPTQTypes.cpp.inc"
      >();
}

LogicalResult
QuantizedType::verify(function_ref<InFlightDiagnostic()> emitError,
                      unsigned bits, Scaling scaling,
                      ArrayRef<int32_t> clusterSizes, DenseF32ArrayAttr scales,
                      DenseI32ArrayAttr zeroPoints) {
  // (quantized_c1)
  unsigned mostBits = scaling == Scaling::Fitted ? 7 : 8;
  if (bits < 2 || bits > mostBits)
    return emitError() << "expected 2 to " << mostBits << " bits, but got "
                       << bits;

  // (quantized_c2)
  for (auto [cluster, size] : llvm::enumerate(clusterSizes))
    if (size <= 0)
      return emitError() << "cluster " << cluster << " has size " << size;

  // (quantized_c3)
  if (scaling != Scaling::Static) {
    if (scales || zeroPoints)
      return emitError() << "only static scaling has scales in the type";
    return success();
  }
  int64_t clusters = std::ssize(clusterSizes);
  if (!scales || !zeroPoints || scales.size() != clusters ||
      zeroPoints.size() != clusters)
    return emitError() << "expected a scale and a zero point for each of the "
                       << clusters << " clusters";
  // (quantized_c4)
  for (float scale : scales.asArrayRef())
    if (!std::isnormal(scale) || scale < 0)
      return emitError() << "expected a positive scale, but got " << scale;
  // (quantized_c5)
  for (int32_t zeroPoint : zeroPoints.asArrayRef())
    if (!llvm::isUIntN(bits, zeroPoint))
      return emitError() << "expected a zero point from 0 to "
                         << llvm::maxUIntN(bits) << ", but got " << zeroPoint;
  return success();
}

SmallVector<int32_t> QuantizedType::getClusterBounds() const {
  SmallVector<int32_t> bounds = {0};
  for (int32_t size : getClusterSizes())
    bounds.push_back(bounds.back() + size);
  return bounds;
}

int32_t QuantizedType::getMaxCode() const {
  bool isSigned = getScaling() == Scaling::Dynamic;
  return (1 << (getBits() - isSigned)) - 1;
}

SmallVector<int32_t>
rptq::getRepeatedClusters(QuantizedType type, int64_t headSize, int64_t times) {
  SmallVector<int32_t> bounds = type.getClusterBounds();
  SmallVector<int32_t> sources;
  for (int32_t first = 0, end = 1; end < std::ssize(bounds); ++end) {
    if (bounds[end] % headSize != 0)
      continue;
    for (int64_t time = 0; time < times; ++time)
      llvm::append_range(sources, llvm::seq(first, end));
    first = end;
  }
  return sources;
}

RankedTensorType rptq::repeatHeads(RankedTensorType rows, int64_t headSize,
                                   int64_t times) {
  MLIRContext *context = rows.getContext();
  SmallVector<int32_t> channels(getNumChannels(rows) * times);
  for (int64_t position : llvm::seq(std::ssize(channels))) {
    int64_t head = position / headSize;
    int64_t source = head / times * headSize + position % headSize;
    channels[position] =
        head * headSize + getChannel(getOrder(rows), source) % headSize;
  }

  Type element = rows.getElementType();
  if (QuantizedType type = getQuantization(rows)) {
    SmallVector<int32_t> sources = getRepeatedClusters(type, headSize, times);
    auto repeat = [&](const auto &values) {
      return llvm::map_to_vector(
          sources, [&](int32_t source) { return values[source]; });
    };
    SmallVector<int32_t> sizes = repeat(type.getClusterSizes());
    element =
        type.isStatic()
            ? QuantizedType::get(
                  context, type.getBits(), Scaling::Static, sizes,
                  DenseF32ArrayAttr::get(context, repeat(type.getScales())),
                  DenseI32ArrayAttr::get(context, repeat(type.getZeroPoints())))
            : QuantizedType::get(context, type.getBits(), type.getScaling(),
                                 sizes);
  }
  return RankedTensorType::get({ShapedType::kDynamic, std::ssize(channels)},
                               element, makeOrder(context, channels));
}

/// The element type of `type` if it is a tensor whose dimensions are dynamic
/// where `dynamic` says, and not empty elsewhere.
static Type getElementIfShaped(Type type, ArrayRef<bool> dynamic) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getRank() != std::ssize(dynamic))
    return {};
  for (auto [size, isDynamic] : llvm::zip_equal(tensor.getShape(), dynamic))
    if (isDynamic ? ShapedType::isStatic(size)
                  : size <= 0 || size > kLargestDimension)
      return {};
  Attribute encoding = tensor.getEncoding();
  if (encoding && !isa<OrderAttr, MatrixOrderAttr>(encoding))
    return {};
  return tensor.getElementType();
}

bool rptq::isIndices(Type type) {
  Type element = getElementIfShaped(type, {true});
  return element && element.isSignlessInteger(32);
}

bool rptq::isVector(Type type) {
  return isa_and_present<Float32Type>(getElementIfShaped(type, {false}));
}

bool rptq::isMatrix(Type type) {
  Type element = getElementIfShaped(type, {false, false});
  if (auto quantized = dyn_cast_if_present<QuantizedType>(element))
    return quantized.getScaling() == Scaling::Stored;
  return isa_and_present<Float32Type>(element);
}

bool rptq::isFloatRows(Type type) {
  return isa_and_present<Float32Type>(getElementIfShaped(type, {true, false}));
}

bool rptq::isQuantizedRows(Type type) {
  auto quantized = dyn_cast_if_present<QuantizedType>(
      getElementIfShaped(type, {true, false}));
  return quantized && quantized.getScaling() != Scaling::Stored;
}
