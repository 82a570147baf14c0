//===- Basis.h - Changes of basis within heads ----------------------------===//

#ifndef RPTQ_LIB_QUANTIZE_BASIS_H
#define RPTQ_LIB_QUANTIZE_BASIS_H

#include "DiagonalBlocks.h"

namespace mlir::rptq {

/// A square matrix for each head, as `DiagonalBlocks`.
struct Basis {
  /// The basis in which rounding does least harm to vectors with this `spread`
  /// (their covariance), where the model feels errors by `fisher`.
  static Basis findBest(const DiagonalBlocks &spread,
                        const DiagonalBlocks &fisher);
  /// Multiplies each channel by its scale.
  static Basis getScaling(ArrayRef<double> scales, int64_t runSize);

  /// The basis whose vectors have the same dot products with this one's.
  Basis getDual() const { return {dual, own}; }
  /// With each run `times` times in a row.
  Basis repeat(int64_t times) const;

  /// Takes each row into this basis.
  Matrix operator()(const Matrix &rows) const;
  /// The Fisher information of vectors, once they are in this basis.
  DiagonalBlocks convertFisher(DiagonalBlocks fisher) const;

  DiagonalBlocks own;
  DiagonalBlocks dual;
};

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_BASIS_H
