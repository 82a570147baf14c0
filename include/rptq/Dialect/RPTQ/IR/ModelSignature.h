//===- ModelSignature.h - A module as a runnable model --------------------===//

#ifndef RPTQ_DIALECT_RPTQ_IR_MODELSIGNATURE_H
#define RPTQ_DIALECT_RPTQ_IR_MODELSIGNATURE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::rptq {

/// How to call the model that a module defines.
struct ModelSignature {
  /// Reads the signature of `module`, which must hold one function of RPTQ ops
  /// alone, from tokens or float rows, and a cache if it needs one, to float
  /// rows. Emits an error otherwise.
  static FailureOr<ModelSignature> get(ModuleOp module);

  /// The ops of the function, without its return.
  auto getOps() const {
    return func::FuncOp(function).front().without_terminator();
  }

  func::FuncOp function;
  Value input;
  Value result;
  /// The tokens that the model takes, or 0 if it takes floats.
  int64_t vocabularySize = 0;
  /// The floats in a row of input, or 0 if it takes tokens.
  int64_t inputWidth = 0;
  int64_t outputWidth = 0;
  int64_t contextLength = 0;
  std::vector<int32_t> endTokens;
};

} // namespace mlir::rptq

#endif // RPTQ_DIALECT_RPTQ_IR_MODELSIGNATURE_H
