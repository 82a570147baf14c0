//===- ExactFloats.h - Print floats so that they read back the same -------===//
//
// A dense array prints seven digits of each float, and a float needs up to
// nine. A model that is read back would then not be the one that was checked.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_LIB_DIALECT_RPTQ_IR_EXACTFLOATS_H
#define RPTQ_LIB_DIALECT_RPTQ_IR_EXACTFLOATS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/OpImplementation.h"

namespace mlir::rptq {

inline ParseResult parseExactFloats(AsmParser &parser,
                                    DenseF32ArrayAttr &floats) {
  floats = cast_if_present<DenseF32ArrayAttr>(
      DenseF32ArrayAttr::parse(parser, Type()));
  return success(static_cast<bool>(floats));
}

inline void printExactFloats(AsmPrinter &printer, DenseF32ArrayAttr floats) {
  printer << '[';
  llvm::interleaveComma(floats.asArrayRef(), printer, [&](float value) {
    printer.printFloat(APFloat(value));
  });
  printer << ']';
}

inline void printExactFloats(AsmPrinter &printer, Operation *,
                             DenseF32ArrayAttr floats) {
  printExactFloats(printer, floats);
}

} // namespace mlir::rptq

#endif // RPTQ_LIB_DIALECT_RPTQ_IR_EXACTFLOATS_H
