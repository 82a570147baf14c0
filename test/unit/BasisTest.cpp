//===- BasisTest.cpp - Changes of basis within heads ----------------------===//

#include "Quantize/Basis.h"
#include "rptq/Interpreter/MatrixProduct.h"

#include <gtest/gtest.h>

#include <random>

using namespace mlir;
using namespace mlir::rptq;

/// A covariance whose directions differ widely in size.
static Matrix drawCovariance(int64_t size, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Matrix root(size, size);
  for (int64_t i = 0; i < size; ++i) {
    float length = std::exp(normal(random));
    for (float &value : root.row(i))
      value = length * normal(random);
  }
  return multiply(transpose(view(root)), view(root));
}

static float getTrace(const Matrix &matrix) {
  float trace = 0;
  for (int64_t i = 0; i < matrix.rows(); ++i)
    trace += matrix[i, i];
  return trace;
}

TEST(Basis, KeepsDotProductsAndLessensHarm) {
  for (int64_t size : {7, 16, 80}) {
    const Matrix spread = drawCovariance(size, 1);
    const Matrix fisher = drawCovariance(size, 2);
    const Basis basis = Basis::findBest(spread, fisher);
    Matrix identity = multiply(transpose(view(basis.own)), view(basis.dual));
    for (int64_t i = 0; i < size; ++i)
      for (int64_t j = 0; j < size; ++j)
        ASSERT_NEAR((identity[i, j]), i == j, 1e-4)
            << size << ' ' << i << ' ' << j;

    float harm = getTrace(basis.getDual().convertFisher(spread)) *
                 getTrace(basis.convertFisher(fisher));
    EXPECT_LT(harm, 0.6 * getTrace(spread) * getTrace(fisher));
  }
}
