//===- MatrixProduct.h - Float matrix products ----------------------------===//

#ifndef RPTQ_INTERPRETER_MATRIXPRODUCT_H
#define RPTQ_INTERPRETER_MATRIXPRODUCT_H

#include "rptq/Support/MatrixView.h"

namespace mlir::rptq {

enum class Precision : uint8_t {
  Float32,
  /// Operands may be rounded to bfloat16, which doubles the speed of a CPU that
  /// has instructions for it. Sums stay in float32.
  BFloat16,
};

/// `c = alpha * a * b + beta * c`, where `c` is not transposed. The result does
/// not depend on the number of threads.
void multiply(ConstMatrixView a, ConstMatrixView b, MatrixView c,
              float alpha = 1, float beta = 0,
              Precision precision = Precision::Float32);

Matrix multiply(ConstMatrixView a, ConstMatrixView b,
                Precision precision = Precision::Float32);

/// Adds `transpose(x) * x` to `sum` on and above the diagonal, and to some
/// elements below it.
void addUpperGram(ConstMatrixView x, MatrixView sum, Precision precision);

/// Copies what lies above the diagonal to below it.
void mirrorUpper(MatrixView square);

} // namespace mlir::rptq

#endif // RPTQ_INTERPRETER_MATRIXPRODUCT_H
