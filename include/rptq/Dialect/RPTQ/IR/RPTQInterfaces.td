//===- RPTQInterfaces.td - How ops treat channel orders -------------------===//

#ifndef RPTQ_DIALECT_RPTQ_IR_RPTQINTERFACES_TD
#define RPTQ_DIALECT_RPTQ_IR_RPTQINTERFACES_TD

include "mlir/IR/OpBase.td"

def RPTQ_OrderedOpInterface : OpInterface<"OrderedOpInterface"> {
  let cppNamespace = "::mlir::rptq";
  let description = [{
    Says which dimensions of an op's operands and results must have the same
    order. Any other dimension may have any order: the op reads or writes each
    channel where its type says. Both the verification of orders and the fusion
    of reorders know ops through this interface alone.
  }];
  let methods = [
    InterfaceMethod<"Returns the groups of dimensions that share an order.",
      "::llvm::SmallVector<::mlir::rptq::OrderConstraint>",
      "getOrderConstraints", (ins), "", "return {};">
  ];
}

#endif // RPTQ_DIALECT_RPTQ_IR_RPTQINTERFACES_TD
