//===- RPTQAttributes.td - Channel orders and enums -----------------------===//

#ifndef RPTQ_DIALECT_RPTQ_IR_RPTQATTRIBUTES_TD
#define RPTQ_DIALECT_RPTQ_IR_RPTQATTRIBUTES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/TensorEncoding.td"
include "rptq/Dialect/RPTQ/IR/RPTQDialect.td"

class RPTQ_Encoding<string name, string attrMnemonic>
    : AttrDef<RPTQ_Dialect, name,
              [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let mnemonic = attrMnemonic;
  let genVerifyDecl = 1;
}

def RPTQ_OrderAttr : RPTQ_Encoding<"Order", "order"> {
  let summary = "The order of the channels in a tensor's last dimension";
  let description = [{
    If channels 0, 1 and 2 have the values 10, 11 and 12, then a
    `tensor<3xf32, #rptq.order<[2, 0, 1]>>` holds `[12, 10, 11]`: position `i`
    holds channel `order[i]`. With no encoding, channels are in natural order.

    - (order_c1) Each of `0 .. size - 1` appears once.
    - (order_c2) `size` is that of the dimension.
    - (order_c3) It is not the natural order, so that each order has one
      spelling and types with equal orders are equal.
  }];
  let parameters = (ins ArrayRefParameter<"int32_t">:$channels);
  let assemblyFormat = "`<` `[` $channels `]` `>`";
}

def RPTQ_MatrixOrderAttr : RPTQ_Encoding<"MatrixOrder", "matrix_order"> {
  let summary = "The orders of a matrix whose rows are reordered";
  let description = [{
    The rows of a weight are the channels of a layer's result, and its columns
    those of the input. Without `columns`, they are in natural order.

    - (matrix_order_c1) The order of the rows is given.
    - (matrix_order_c2) The tensor has two dimensions.
  }];
  let parameters = (ins
    OptionalParameter<"OrderAttr">:$rows,
    OptionalParameter<"OrderAttr">:$columns
  );
  let assemblyFormat = "`<` struct(params) `>`";
}

def RPTQ_ShortlistAttr : AttrDef<RPTQ_Dialect, "Shortlist"> {
  let mnemonic = "shortlist";
  let summary = "Leave to estimate all but the largest results of a layer";
  let description = [{
    An *estimate* of a result reads the first `exact_clusters` of its row of the
    weight as they are. Of the other codes it reads the top `bits`, and takes
    the rest to be half way: a one and then zeros, or the zero point if that is
    less. Result `i` is in group `i % groups`. In each group, the first result
    with the largest estimate is exact, and the others keep their estimates.

    That suits a head whose input is sorted by size: few clusters hold most of
    the input, and few results most of the probability.
  }];
  let parameters = (ins "int64_t":$groups, "int64_t":$exact_clusters, "int64_t":$bits);
  let assemblyFormat = "`<` struct(params) `>`";
}

def RPTQ_Scaling : I32Enum<"Scaling", "where scales come from", [
    I32EnumCase<"Static", 0, "static">,
    I32EnumCase<"Dynamic", 1, "dynamic">,
    I32EnumCase<"Fitted", 2, "fitted">,
    I32EnumCase<"Stored", 3, "stored">]> {
  let cppNamespace = "::mlir::rptq";
}

def RPTQ_Activation : I32Enum<"Activation", "activation function", [
    I32EnumCase<"Relu", 0, "relu">,
    I32EnumCase<"Gelu", 1, "gelu">,
    I32EnumCase<"GeluTanh", 2, "gelu_tanh">,
    I32EnumCase<"Silu", 3, "silu">]> {
  let cppNamespace = "::mlir::rptq";
}

def RPTQ_ActivationAttr : EnumAttr<RPTQ_Dialect, RPTQ_Activation, "activation">;

#endif // RPTQ_DIALECT_RPTQ_IR_RPTQATTRIBUTES_TD
