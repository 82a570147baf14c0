//===- RPTQAttributes.cpp - Channel orders --------------------------------===//

#include "rptq/Dialect/RPTQ/IR/RPTQAttributes.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::rptq;

#include "rptq/Dialect/RPTQ/IR/RPTQEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "rptq/Dialect/RPTQ/IR/RPTQAttributes.cpp.inc"

void RPTQDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "rptq/Dialect/RPTQ/IR/RPTQAttributes.cpp.inc"
      >();
}

using EmitErrorFn = function_ref<InFlightDiagnostic()>;

LogicalResult OrderAttr::verify(EmitErrorFn emitError,
                                ArrayRef<int32_t> channels) {
  // (order_c1)
  llvm::BitVector seen(channels.size());
  for (int32_t channel : channels) {
    if (channel < 0 || channel >= std::ssize(channels))
      return emitError() << "order is not a permutation: channel " << channel
                         << " is outside 0 to " << channels.size() - 1;
    if (seen.test(channel))
      return emitError() << "order is not a permutation: channel " << channel
                         << " appears twice";
    seen.set(channel);
  }
  // (order_c3)
  if (llvm::is_sorted(channels))
    return emitError() << "natural order is written by leaving the order out";
  return success();
}

LogicalResult OrderAttr::verifyEncoding(ArrayRef<int64_t> shape, Type,
                                        EmitErrorFn emitError) const {
  // (order_c2)
  if (shape.empty() || ShapedType::isDynamic(shape.back()))
    return emitError() << "an order needs a dimension of static size";
  if (shape.back() != std::ssize(getChannels()))
    return emitError() << "expected an order of " << shape.back()
                       << " channels, but got " << getChannels().size();
  return success();
}

LogicalResult MatrixOrderAttr::verify(EmitErrorFn emitError, OrderAttr rows,
                                      OrderAttr) {
  // (matrix_order_c1)
  if (!rows)
    return emitError() << "expected 'rows'; #rptq.order orders columns alone";
  return success();
}

LogicalResult MatrixOrderAttr::verifyEncoding(ArrayRef<int64_t> shape,
                                              Type element,
                                              EmitErrorFn emitError) const {
  // (matrix_order_c2)
  if (shape.size() != 2)
    return emitError() << "expected a matrix, but got rank " << shape.size();
  if (failed(getRows().verifyEncoding(shape.front(), element, emitError)))
    return failure();
  return getColumns() ? getColumns().verifyEncoding(shape, element, emitError)
                      : success();
}

OrderAttr rptq::makeOrder(MLIRContext *context, ArrayRef<int32_t> channels) {
  return llvm::is_sorted(channels) ? OrderAttr()
                                   : OrderAttr::get(context, channels);
}

OrderAttr rptq::getOrder(RankedTensorType type, unsigned dim) {
  if (auto matrix = dyn_cast_if_present<MatrixOrderAttr>(type.getEncoding()))
    return dim == 0 ? matrix.getRows() : matrix.getColumns();
  if (dim + 1 != type.getRank())
    return {};
  return dyn_cast_if_present<OrderAttr>(type.getEncoding());
}

RankedTensorType rptq::withOrder(RankedTensorType type, unsigned dim,
                                 OrderAttr order) {
  bool isLast = dim + 1 == type.getRank();
  OrderAttr columns = isLast ? order : getOrder(type);
  OrderAttr rows;
  if (type.getRank() == 2)
    rows = isLast ? getOrder(type, 0) : order;
  if (!rows)
    return type.cloneWithEncoding(columns);
  return type.cloneWithEncoding(
      MatrixOrderAttr::get(type.getContext(), rows, columns));
}

SmallVector<int32_t> rptq::getSourcePositions(OrderAttr from, OrderAttr to,
                                              int64_t size) {
  SmallVector<int32_t> positionOf(size);
  for (int32_t position = 0; position < size; ++position)
    positionOf[getChannel(from, position)] = position;
  SmallVector<int32_t> sources(size);
  for (int64_t position = 0; position < size; ++position)
    sources[position] = positionOf[getChannel(to, position)];
  return sources;
}
