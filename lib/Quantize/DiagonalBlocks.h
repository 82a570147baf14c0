//===- DiagonalBlocks.h - The diagonal of a large square matrix -----------===//

#ifndef RPTQ_LIB_QUANTIZE_DIAGONALBLOCKS_H
#define RPTQ_LIB_QUANTIZE_DIAGONALBLOCKS_H

#include "rptq/Interpreter/MatrixProduct.h"

namespace mlir::rptq {

/// The square blocks on the diagonal of a matrix, one below the other. The last
/// may have fewer rows, and then uses as few columns. A whole square matrix is
/// the case of one block.
using DiagonalBlocks = Matrix;

/// The width that cuts `size` channels into the fewest blocks of at most
/// `widest`, as evenly as it can.
inline int64_t getBlockWidth(int64_t size, int64_t widest) {
  return llvm::divideCeilSigned(size, llvm::divideCeilSigned(size, widest));
}

/// The block that starts at row `first`.
auto getDiagonalBlock(auto &blocks, int64_t first) {
  int64_t size = std::min(blocks.columns(), blocks.rows() - first);
  return getBlock(view(blocks), first, 0, size, size);
}

std::vector<double> getDiagonal(const DiagonalBlocks &blocks);

/// Adds the blocks of `transpose(rows) * rows` to `sums`, on and above their
/// diagonals. `mirrorBlocks` completes the sums.
void addUpperBlockGrams(const Matrix &rows, DiagonalBlocks &sums,
                        Precision precision);
void mirrorBlocks(DiagonalBlocks &sums);

/// `rows` times the matrix that `blocks` stands for, or times its transpose.
Matrix multiplyByBlocks(const Matrix &rows, const DiagonalBlocks &blocks,
                        bool transposed = false,
                        Precision precision = Precision::Float32);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_DIAGONALBLOCKS_H
