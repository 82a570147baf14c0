//===- MatrixProduct.h - Float matrix products ----------------------------===//

#ifndef RPTQ_INTERPRETER_MATRIXPRODUCT_H
#define RPTQ_INTERPRETER_MATRIXPRODUCT_H

#include "rptq/Support/Matrix.h"

namespace mlir::rptq {

/// A rectangle of a matrix, perhaps read transposed.
template <typename T>
struct BlockOf {
  BlockOf block(int64_t row, int64_t column, int64_t height,
                int64_t width) const {
    assert(row + height <= rows && column + width <= columns &&
           "the block passes the edge of its matrix");
    return {&(*this)(row, column), height, width, stride, isTransposed};
  }
  BlockOf transposed() const {
    return {data, columns, rows, stride, !isTransposed};
  }
  T &operator()(int64_t i, int64_t j) const {
    return data[isTransposed ? j * stride + i : i * stride + j];
  }
  operator BlockOf<const T>() const {
    return {data, rows, columns, stride, isTransposed};
  }

  T *data;
  int64_t rows;
  int64_t columns;
  int64_t stride;
  bool isTransposed = false;
};

using Block2D = BlockOf<float>;
using ConstBlock2D = BlockOf<const float>;

inline Block2D view(Matrix &m) {
  return {m.flat().data(), m.rows(), m.columns(), m.columns()};
}
inline ConstBlock2D view(const Matrix &m) {
  return {m.flat().data(), m.rows(), m.columns(), m.columns()};
}

enum class Precision : uint8_t {
  Float32,
  /// Operands may be rounded to bfloat16, which doubles the speed of a CPU that
  /// has instructions for it. Sums stay in float32.
  BFloat16,
};

/// `c = alpha * a * b + beta * c`, where `c` is not transposed. The result does
/// not depend on the number of threads.
void multiply(ConstBlock2D a, ConstBlock2D b, Block2D c, float alpha = 1,
              float beta = 0, Precision precision = Precision::Float32);

Matrix multiply(ConstBlock2D a, ConstBlock2D b,
                Precision precision = Precision::Float32);

/// Adds `transpose(x) * x` to `sum` on and above the diagonal, and to some
/// elements below it.
void addUpperGram(ConstBlock2D x, Block2D sum, Precision precision);

/// Copies what lies above the diagonal to below it.
void mirrorUpper(Block2D square);

} // namespace mlir::rptq

#endif // RPTQ_INTERPRETER_MATRIXPRODUCT_H
