//===- MatrixProduct.cpp - Float matrix products --------------------------===//

#include "rptq/Interpreter/MatrixProduct.h"

#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Parallel.h"

#include <oneapi/dnnl/dnnl.hpp>

// From the OpenMP runtime that oneDNN uses. It applies to the calling thread.
extern "C" void omp_set_num_threads(int); // NOLINT

using namespace mlir;
using namespace mlir::rptq;

/// oneDNN's own threads may split a sum, which makes its rounding depend on
/// their number. So each thread takes whole tiles of the result instead, large
/// enough to pay for oneDNN's packing of their operands.
static constexpr int64_t kTile = 384;

static void multiplyTiles(ConstBlock2D a, ConstBlock2D b, Block2D c,
                          float alpha, float beta, bool upperOnly) {
  SmallVector<std::pair<int64_t, int64_t>> corners;
  for (int64_t i = 0; i < c.rows; i += kTile)
    for (int64_t j = upperOnly ? i : 0; j < c.columns; j += kTile)
      corners.emplace_back(i, j);

  auto multiplyTile = [&](std::pair<int64_t, int64_t> corner) {
    auto [i, j] = corner;
    omp_set_num_threads(1);
    if (dnnl::sgemm(a.isTransposed ? 'T' : 'N', b.isTransposed ? 'T' : 'N',
                    std::min(kTile, c.rows - i), std::min(kTile, c.columns - j),
                    a.columns, alpha, &a(i, 0), a.stride, &b(0, j), b.stride,
                    beta, &c(i, j), c.stride) != dnnl::status::success)
      llvm::report_bad_alloc_error("oneDNN could not multiply two matrices");
  };
  if (corners.size() == 1)
    multiplyTile(corners.front());
  else
    llvm::parallelForEach(corners, multiplyTile);
}

void rptq::multiply(ConstBlock2D a, ConstBlock2D b, Block2D c, float alpha,
                    float beta) {
  multiplyTiles(a, b, c, alpha, beta, /*upperOnly=*/false);
}

Matrix rptq::multiply(ConstBlock2D a, ConstBlock2D b) {
  Matrix product(a.rows, b.columns);
  multiply(a, b, view(product));
  return product;
}

void rptq::addUpperGram(const Matrix &x, Matrix &sum) {
  multiplyTiles(view(x).transposed(), view(x), view(sum), 1, 1,
                /*upperOnly=*/true);
}
