//===- RPTQDialect.h - The RPTQ dialect -----------------------------------===//

#ifndef RPTQ_DIALECT_RPTQ_IR_RPTQDIALECT_H
#define RPTQ_DIALECT_RPTQ_IR_RPTQDIALECT_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/Operation.h"

#include "rptq/Dialect/RPTQ/IR/RPTQDialect.h.inc"

#endif // RPTQ_DIALECT_RPTQ_IR_RPTQDIALECT_H
