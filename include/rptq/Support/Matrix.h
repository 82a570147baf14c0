//===- Matrix.h - Dense row-major matrices --------------------------------===//

#ifndef RPTQ_SUPPORT_MATRIX_H
#define RPTQ_SUPPORT_MATRIX_H

#include "mlir/Support/LLVM.h"
#include "rptq/Support/Recycling.h"
#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace mlir::rptq {

template <typename T>
class MatrixOf {
public:
  MatrixOf() = default;
  MatrixOf(int64_t rows, int64_t columns, T value = T())
      : numRows(rows), numColumns(columns), elements(rows * columns, value) {}

  int64_t rows() const { return numRows; }
  int64_t columns() const { return numColumns; }
  bool empty() const { return elements.empty(); }

  T &operator[](int64_t i, int64_t j) { return elements[getIndex(i, j)]; }
  T operator[](int64_t i, int64_t j) const { return elements[getIndex(i, j)]; }
  MutableArrayRef<T> flat() { return {elements.data(), elements.size()}; }
  ArrayRef<T> flat() const { return {elements.data(), elements.size()}; }
  MutableArrayRef<T> row(int64_t i) {
    return flat().slice(i * numColumns, numColumns);
  }
  ArrayRef<T> row(int64_t i) const {
    return flat().slice(i * numColumns, numColumns);
  }

  void truncate(int64_t rows) {
    numRows = rows;
    elements.resize(rows * numColumns);
  }

  void appendRows(const MatrixOf &other) {
    numRows += other.numRows;
    numColumns = other.numColumns;
    llvm::append_range(elements, other.elements);
  }

  MatrixOf sliceRows(int64_t first, int64_t count) const {
    MatrixOf result(count, numColumns);
    llvm::copy(flat().slice(first * numColumns, count * numColumns),
               result.elements.begin());
    return result;
  }

  /// The matrix whose row `i` is row `sources[i]` of this one.
  MatrixOf gatherRows(ArrayRef<int32_t> sources) const {
    MatrixOf result(std::ssize(sources), numColumns);
    for (int64_t i = 0; i < result.rows(); ++i)
      llvm::copy(row(sources[i]), result.row(i).begin());
    return result;
  }

  /// The matrix whose column `j` is column `sources[j]` of this one.
  MatrixOf gatherColumns(ArrayRef<int32_t> sources) const {
    MatrixOf result(numRows, std::ssize(sources));
    for (int64_t i = 0; i < numRows; ++i)
      for (int64_t j = 0; j < result.columns(); ++j)
        result[i, j] = (*this)[i, sources[j]];
    return result;
  }

  MatrixOf transposed() const {
    // Whole cache lines are read and written at a time.
    constexpr int64_t kBand = 16;
    MatrixOf result(numColumns, numRows);
    for (int64_t band = 0; band < numRows; band += kBand)
      for (int64_t j = 0; j < numColumns; ++j)
        for (int64_t i = band; i < std::min(band + kBand, numRows); ++i)
          result[j, i] = (*this)[i, j];
    return result;
  }

private:
  int64_t getIndex(int64_t i, int64_t j) const {
    // ASan misses a column past the end, which lies in the next row. In other
    // builds the check would keep loops from being vectorized.
    assert((!LLVM_ADDRESS_SANITIZER_BUILD ||
            (i >= 0 && i < numRows && j >= 0 && j < numColumns)) &&
           "the element is outside its matrix");
    return i * numColumns + j;
  }

  int64_t numRows = 0;
  int64_t numColumns = 0;
  std::vector<T, RecyclingAllocator<T>> elements;
};

using Matrix = MatrixOf<float>;
using ByteMatrix = MatrixOf<uint8_t>;

bool isFinite(const Matrix &matrix);

/// The values must be finite.
float getMaximum(ArrayRef<float> values);
/// The largest absolute value.
float getMagnitude(ArrayRef<float> values);

/// bfloat16 is the upper half of an `f32`.
inline float fromBFloat16(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}
/// To nearest, and ties to even.
inline float roundToBFloat16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  return fromBFloat16((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

/// Rounds toward zero.
inline uint16_t toBFloat16(float value) {
  return std::bit_cast<uint32_t>(value) >> 16;
}

} // namespace mlir::rptq

#endif // RPTQ_SUPPORT_MATRIX_H
