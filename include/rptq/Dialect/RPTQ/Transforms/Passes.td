//===- Passes.td - Passes on the RPTQ dialect -----------------------------===//

#ifndef RPTQ_DIALECT_RPTQ_TRANSFORMS_PASSES_TD
#define RPTQ_DIALECT_RPTQ_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def FuseReorderPass : Pass<"rptq-fuse-reorder", "::mlir::func::FuncOp"> {
  let summary = "Folds reorders into norms, lookups and weights";
  let description = [{
    The order constraints of the ops tie dimensions of values into *groups*
    that must share an order: a linear layer's result, its weight's rows, its
    bias and whatever elementwise ops make of it are one group. A reorder joins
    two groups, and is removed by giving one the order of the other, the
    input's group if it can take it. Only types change. A norm then stores to
    other addresses, and a weight is read in another order.

    A group cannot take an order that would change a function's signature or
    the operand of an unknown op, or move a channel to another cluster or head.
    A reorder that stays gets a remark with the reason on each side.
  }];
  let statistics = [
    Statistic<"numFused", "fused", "Reorders that were removed">
  ];
}

def VerifyOrdersPass : Pass<"rptq-verify-orders", "::mlir::func::FuncOp"> {
  let summary = "Checks that each op pairs like channels with like";
  let description = [{
    | Constraint | Must have one order |
    |---|---|
    | residual | both sides of a residual add, and its result |
    | gate | both sides of a multiply, and its result |
    | QK | query and key |
    | value | value and the attention's result |
    | column | a linear layer's input and its weight's columns |
    | row | its weight's rows, its bias and its result |
    | norm | a norm's input, weight and bias |
    | elementwise | the input and result of an elementwise op |
    | pairing | a RoPE's input and bias, which stay in natural order |
    | mixing | a Hadamard's input and result, which stay in the order that it names |
    | lookup | a table's rows, which stay in natural order |

    An error names the first position that differs, with a note at the producer
    of each side.
  }];
}

def FuseEpiloguesPass : Pass<"rptq-fuse-epilogues", "::mlir::func::FuncOp"> {
  let summary = "Folds activations, residual adds and quantization upward";
  let description = [{
    An activation, multiply or add becomes part of the linear layer before it,
    and a quantization part of the norm, linear layer, RoPE, Hadamard or
    attention before it, so that activations travel between layers as integers.
    A value with other users is left as it is. Run it after
    `-rptq-verify-orders`, since it assumes that the orders agree.
  }];
}

def DequantizeFirstPass : Pass<"rptq-dequantize-first", "::mlir::func::FuncOp"> {
  let summary = "Has products computed in floats instead of integers";
  let description = [{
    Dequantizes the input of each linear layer and the query of each attention.
    Kernels then widen weights, keys and values as they read them, so those stay
    packed. A linear layer gives what it gave before, up to the order of its
    sums, and attention no longer rounds its probabilities.
  }];
  let options = [
    Option<"onlyIfNeeded", "only-if-needed", "bool", "false",
           "Only where there is no integer product, since the weight is float">
  ];
}

#endif // RPTQ_DIALECT_RPTQ_TRANSFORMS_PASSES_TD
