//===- Gradient.h - The chain rule for each op ----------------------------===//

#ifndef RPTQ_INTERPRETER_GRADIENT_H
#define RPTQ_INTERPRETER_GRADIENT_H

#include "rptq/Interpreter/Interpreter.h"

namespace mlir::rptq {

/// Given the `gradient` of some number with respect to the result of `op` on a
/// whole sequence, passes `add` what that contributes to the gradient of each
/// operand that is rows of floats. `op` is as the importer makes it: float, in
/// natural order, and with no epilogue. `precision` is as for `evaluate`.
void backpropagate(Operation *op, function_ref<const Matrix &(Value)> lookUp,
                   const Matrix &gradient,
                   function_ref<void(Value, Matrix)> add,
                   Precision precision = Precision::Float32);

} // namespace mlir::rptq

#endif // RPTQ_INTERPRETER_GRADIENT_H
