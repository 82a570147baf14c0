//===- MatrixView.h - Rectangles of a matrix ------------------------------===//

#ifndef RPTQ_SUPPORT_MATRIXVIEW_H
#define RPTQ_SUPPORT_MATRIXVIEW_H

#include "rptq/Support/Matrix.h"

#include <mdspan>

namespace mlir::rptq {

/// One of the two strides is 1.
template <typename T>
using ViewOf = std::mdspan<T, std::dextents<int64_t, 2>, std::layout_stride>;
using MatrixView = ViewOf<float>;
using ConstMatrixView = ViewOf<const float>;

template <typename T>
ViewOf<T> view(MatrixOf<T> &m) {
  return std::mdspan(m.flat().data(),
                     std::dextents<int64_t, 2>(m.rows(), m.columns()));
}
template <typename T>
ViewOf<const T> view(const MatrixOf<T> &m) {
  return std::mdspan(m.flat().data(),
                     std::dextents<int64_t, 2>(m.rows(), m.columns()));
}

template <typename T>
ViewOf<T> getBlock(ViewOf<T> m, int64_t row, int64_t column, int64_t height,
                   int64_t width) {
  assert(row + height <= m.extent(0) && column + width <= m.extent(1) &&
         "the block passes the edge of its matrix");
  return {m.data_handle() + row * m.stride(0) + column * m.stride(1),
          {std::dextents<int64_t, 2>(height, width), m.mapping().strides()}};
}

template <typename T>
ViewOf<T> transpose(ViewOf<T> m) {
  return {m.data_handle(),
          {std::dextents<int64_t, 2>(m.extent(1), m.extent(0)),
           std::array{m.stride(1), m.stride(0)}}};
}

} // namespace mlir::rptq

#endif // RPTQ_SUPPORT_MATRIXVIEW_H
