//===- RPTQDialect.td - The RPTQ dialect ----------------------------------===//

#ifndef RPTQ_DIALECT_RPTQ_IR_RPTQDIALECT_TD
#define RPTQ_DIALECT_RPTQ_IR_RPTQDIALECT_TD

include "mlir/IR/DialectBase.td"

def RPTQ_Dialect : Dialect {
  let name = "rptq";
  let cppNamespace = "::mlir::rptq";
  let summary = "Decoder models with reordered, cluster-quantized channels";
  let description = [{
    A model is one function from tokens (or rows of floats) to rows of floats.
    An *activation* is a `tensor<?xNx...>`: a row for each token, a column for
    each channel. Its encoding says which channel each column holds, and its
    element type says how it is quantized.

    Ops compute on columns as they lie. That the orders of their operands fit
    together is checked by `-rptq-verify-orders`.

    The module says what a runner must know:

    | Attribute | Meaning |
    |---|---|
    | `rptq.weights` | the safetensors file beside the IR that holds the parameters |
    | `rptq.context_length` | the most tokens in a sequence |
    | `rptq.end_tokens` | the tokens that end a text |
  }];

  let discardableAttrs = (ins
    "::mlir::StringAttr":$weights,
    "::mlir::IntegerAttr":$context_length,
    "::mlir::DenseI32ArrayAttr":$end_tokens
  );
  let hasOperationAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = [{
  private:
    void registerAttributes();
    void registerTypes();
  }];
}

#endif // RPTQ_DIALECT_RPTQ_IR_RPTQDIALECT_TD
