//===- Matrix.cpp - Dense row-major matrices ------------------------------===//

#include "rptq/Support/Matrix.h"

#include "rptq/Support/WideVectors.h"

using namespace mlir;

bool rptq::isFinite(const Matrix &matrix) {
  return std::isfinite(getMagnitude(matrix.flat()));
}

RPTQ_WIDEST_VECTORS static float findMaximum(ArrayRef<float> values) {
  float maximum = std::numeric_limits<float>::lowest();
#pragma omp simd reduction(max : maximum)
  for (float value : values)
    maximum = value > maximum ? value : maximum;
  return maximum;
}

RPTQ_WIDEST_VECTORS static float findMagnitude(ArrayRef<float> values) {
  // Magnitudes order as their bits do, with NaN above all. Integers vectorize.
  int32_t largest = 0;
  for (float value : values)
    largest = std::max(largest, std::bit_cast<int32_t>(std::abs(value)));
  return std::bit_cast<float>(largest);
}

float rptq::getMaximum(ArrayRef<float> values) { return findMaximum(values); }

float rptq::getMagnitude(ArrayRef<float> values) {
  return findMagnitude(values);
}
