//===- RPTQOps.h - The ops of a decoder -----------------------------------===//

#ifndef RPTQ_DIALECT_RPTQ_IR_RPTQOPS_H
#define RPTQ_DIALECT_RPTQ_IR_RPTQOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "rptq/Dialect/RPTQ/IR/RPTQInterfaces.h"

#define GET_OP_CLASSES
#include "rptq/Dialect/RPTQ/IR/RPTQOps.h.inc"

namespace mlir::rptq {

/// Whether `op` is a parameter or a constant.
inline bool isWeight(Operation *op) {
  return isa_and_present<ParameterOp, ConstantOp>(op);
}

} // namespace mlir::rptq

#endif // RPTQ_DIALECT_RPTQ_IR_RPTQOPS_H
