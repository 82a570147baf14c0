//===- Matrix.cpp - Dense row-major matrices ------------------------------===//

#include "rptq/Support/Matrix.h"

#include <cmath>

using namespace mlir;

bool rptq::isFinite(const Matrix &matrix) {
  return std::isfinite(getMagnitude(matrix.flat()));
}

float rptq::getMaximum(ArrayRef<float> values) {
  // Otherwise the order of the comparisons is fixed, and they stay scalar.
#pragma float_control(precise, off)
  float maximum = std::numeric_limits<float>::lowest();
  for (float value : values)
    maximum = value > maximum ? value : maximum;
  return maximum;
}

float rptq::getMagnitude(ArrayRef<float> values) {
  // Magnitudes order as their bits do, with NaN above all. Integers vectorize.
  int32_t largest = 0;
  for (float value : values)
    largest = std::max(largest, std::bit_cast<int32_t>(std::abs(value)));
  return std::bit_cast<float>(largest);
}
