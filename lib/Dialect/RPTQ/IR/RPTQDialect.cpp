//===- RPTQDialect.cpp - The RPTQ dialect ---------------------------------===//

#include "rptq/Dialect/RPTQ/IR/RPTQDialect.h"

#include "mlir/IR/OpImplementation.h"
#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"

using namespace mlir;
using namespace mlir::rptq;

#include "rptq/Dialect/RPTQ/IR/RPTQDialect.cpp.inc"

namespace {
/// Orders and clusters are long, so each is printed once, as an alias.
struct AliasInterface : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &os) const override {
    if (!isa<OrderAttr>(attribute))
      return AliasResult::NoAlias;
    os << "order";
    return AliasResult::FinalAlias;
  }

  AliasResult getAlias(Type type, raw_ostream &os) const override {
    auto quantized = dyn_cast<QuantizedType>(type);
    if (!quantized)
      return AliasResult::NoAlias;
    os << stringifyScaling(quantized.getScaling());
    return AliasResult::FinalAlias;
  }
};
} // namespace

void RPTQDialect::initialize() {
  registerAttributes();
  registerTypes();
  addOperations<
#define GET_OP_LIST
#include "rptq/Dialect/RPTQ/IR/RPTQOps.cpp.inc"
      >();
  addInterfaces<AliasInterface>();
}

LogicalResult RPTQDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  StringAttr name = attribute.getName();
  if (!isa<ModuleOp>(op))
    return op->emitOpError("has no attribute ")
           << name << "; those of the dialect go on the module";
  if (name == getWeightsAttrHelper().getName()) {
    auto file = dyn_cast<StringAttr>(attribute.getValue());
    if (!file || file.getValue().contains('/'))
      return emitError(op->getLoc())
             << name << " must be a file name with no folder";
    return success();
  }

  if (name == getEndTokensAttrHelper().getName()) {
    if (!isa<DenseI32ArrayAttr>(attribute.getValue()))
      return emitError(op->getLoc()) << name << " must be an array of i32";
    return success();
  }
  if (name != getContextLengthAttrHelper().getName())
    return emitError(op->getLoc(), "unknown attribute ") << name;
  auto number = dyn_cast<IntegerAttr>(attribute.getValue());
  if (!number || !number.getType().isSignlessInteger(64) || number.getInt() < 1)
    return emitError(op->getLoc()) << name << " must be an i64 of at least 1";
  return success();
}
