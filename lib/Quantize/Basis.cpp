//===- Basis.cpp - Changes of basis within heads --------------------------===//
//
// Rounding `T * x` with one step for all channels makes an error in proportion
// to its size, `trace(T * C * T')`, which the model feels in proportion to
// `trace(inverse(T') * G * inverse(T))`. Their product is least when the two
// matrices are equal. Any rotation keeps that, and one is chosen that gives all
// channels the same size.
//
//===----------------------------------------------------------------------===//

#include "Basis.h"

#include "rptq/Interpreter/MatrixProduct.h"
#include "llvm/Support/Parallel.h"

#include <complex>
#include <numbers>

using namespace mlir;
using namespace mlir::rptq;

namespace {
/// A symmetric matrix as `transpose(vectors) * diagonal(values) * vectors`.
struct Eigen {
  /// Of `matrix` scaled to a mean diagonal of 1, with `damping` added to that.
  Eigen(ConstMatrixView matrix, double damping);

  /// The vectors, each times its value to `exponent`.
  Matrix scale(double exponent) const {
    Matrix result(vectors.rows(), vectors.rows());
    for (int64_t i = 0; i < result.rows(); ++i)
      std::ranges::transform(
          vectors.row(i), result.row(i).begin(),
          [factor = std::pow(values[i], exponent)](double x) {
            return static_cast<float>(x * factor);
          });
    return result;
  }

  std::vector<double> values;
  MatrixOf<double> vectors;
};
} // namespace

/// By one-sided Jacobi rotations: once the rows of a positive definite matrix
/// are made orthogonal, they are its vectors times their values.
Eigen::Eigen(ConstMatrixView matrix, double damping)
    : values(matrix.extent(0)), vectors(matrix.extent(0), matrix.extent(0)) {
  int64_t size = matrix.extent(0);
  double mean = std::numeric_limits<float>::min();
  for (int64_t i = 0; i < size; ++i)
    mean += std::abs(matrix[i, i]) / static_cast<double>(size);
  for (int64_t i = 0; i < size; ++i)
    for (int64_t j = 0; j < size; ++j)
      vectors[i, j] =
          (matrix[i, j] + matrix[j, i]) / (2 * mean) + (i == j ? damping : 0);

  auto dot = [&](int64_t a, int64_t b) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t j = 0; j < size; ++j)
      sum += vectors[a, j] * vectors[b, j];
    return sum;
  };
  constexpr int kMostSweeps = 60;
  bool turned = true;
  for (int sweep = 0; sweep < kMostSweeps && std::exchange(turned, false);
       ++sweep) {
    for (int64_t a = 0; a < size; ++a) {
      for (int64_t b = a + 1; b < size; ++b) {
        std::array squares = {dot(a, a), dot(b, b)};
        double product = dot(a, b);
        if (product * product <= 1e-20 * squares[0] * squares[1])
          continue;
        turned = true;
        std::complex turn = std::polar(
            1.0, -std::atan2(2 * product, squares[0] - squares[1]) / 2);
        for (int64_t j = 0; j < size; ++j)
          std::tie(vectors[a, j], vectors[b, j]) = std::pair(
              turn.real() * vectors[a, j] - turn.imag() * vectors[b, j],
              turn.imag() * vectors[a, j] + turn.real() * vectors[b, j]);
      }
    }
  }
  for (int64_t i = 0; i < size; ++i) {
    values[i] = std::sqrt(dot(i, i));
    for (double &element : vectors.row(i))
      element /= values[i];
  }
}

/// An orthonormal matrix whose elements are alike in size: a Hadamard matrix
/// for the size's powers of two, times a Hartley matrix for the rest.
static Matrix getMixer(int64_t size) {
  int64_t power = size & -size;
  int64_t odd = size / power;
  Matrix mixer(size, size);
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t j = 0; j < size; ++j) {
      int64_t turns = (i / power) * (j / power);
      double angle = 2 * std::numbers::pi * static_cast<double>(turns) /
                     static_cast<double>(odd);
      double wave = std::cos(angle) + std::sin(angle);
      bool isNegated = llvm::popcount<uint64_t>(i & j & (power - 1)) % 2 != 0;
      mixer[i, j] =
          static_cast<float>((isNegated ? -wave : wave) / std::sqrt(size));
    }
  }
  return mixer;
}

Basis Basis::findBest(const DiagonalBlocks &spread,
                      const DiagonalBlocks &fisher) {
  // A direction that the samples hardly moved is then not blown up.
  constexpr double kDamping = 0.02;
  int64_t size = spread.columns();
  const Matrix mixer = getMixer(size);
  Basis basis = {spread, spread};
  llvm::parallelFor(0, spread.rows() / size, [&](int64_t run) {
    Eigen sizes(getDiagonalBlock(spread, run * size), kDamping);
    const Matrix felt =
        Eigen(getDiagonalBlock(fisher, run * size), kDamping).scale(0.5);
    // Once the vectors are whitened, only the Fisher information has a shape.
    const Matrix root = multiply(view(felt), transpose(view(sizes.scale(0.5))));
    Eigen whitened(view(multiply(transpose(view(root)), view(root))),
                   /*damping=*/1e-5);
    for (auto [blocks, sign] :
         {std::pair(&basis.own, 1), std::pair(&basis.dual, -1)})
      multiply(view(multiply(view(mixer), view(whitened.scale(0.25 * sign)))),
               view(sizes.scale(-0.5 * sign)),
               getDiagonalBlock(*blocks, run * size));
  });
  return basis;
}

Basis Basis::getScaling(ArrayRef<double> scales, int64_t runSize) {
  Matrix zeros(std::ssize(scales), runSize);
  Basis basis = {zeros, zeros};
  for (int64_t i = 0; i < zeros.rows(); ++i) {
    basis.own[i, i % runSize] = static_cast<float>(scales[i]);
    basis.dual[i, i % runSize] = static_cast<float>(1 / scales[i]);
  }
  return basis;
}

Basis Basis::repeat(int64_t times) const {
  int64_t size = own.columns();
  auto sources =
      llvm::map_to_vector(llvm::seq(own.rows() * times), [&](int64_t i) {
        return static_cast<int32_t>(i / size / times * size + i % size);
      });
  return {own.gatherRows(sources), dual.gatherRows(sources)};
}

Matrix Basis::operator()(const Matrix &rows) const {
  return multiplyByBlocks(rows, own, /*transposed=*/true);
}

DiagonalBlocks Basis::convertFisher(DiagonalBlocks fisher) const {
  for (int64_t first = 0; first < own.rows(); first += own.columns()) {
    const Matrix half = multiply(getDiagonalBlock(dual, first),
                                 getDiagonalBlock(fisher, first));
    multiply(view(half), transpose(getDiagonalBlock(dual, first)),
             getDiagonalBlock(fisher, first));
  }
  return fisher;
}
