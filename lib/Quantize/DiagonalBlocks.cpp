//===- DiagonalBlocks.cpp - The diagonal of a large square matrix ---------===//

#include "DiagonalBlocks.h"

using namespace mlir;
using namespace mlir::rptq;

std::vector<double> rptq::getDiagonal(const DiagonalBlocks &blocks) {
  std::vector<double> diagonal(blocks.rows());
  for (int64_t i = 0; i < blocks.rows(); ++i)
    diagonal[i] = blocks[i, i % blocks.columns()];
  return diagonal;
}

void rptq::addUpperBlockGrams(const Matrix &rows, DiagonalBlocks &sums,
                              Precision precision) {
  for (int64_t first = 0; first < sums.rows(); first += sums.columns()) {
    MatrixView sum = getDiagonalBlock(sums, first);
    addUpperGram(getBlock(view(rows), 0, first, rows.rows(), sum.extent(1)),
                 sum, precision);
  }
}

void rptq::mirrorBlocks(DiagonalBlocks &sums) {
  for (int64_t first = 0; first < sums.rows(); first += sums.columns())
    mirrorUpper(getDiagonalBlock(sums, first));
}

Matrix rptq::multiplyByBlocks(const Matrix &rows, const DiagonalBlocks &blocks,
                              bool transposed, Precision precision) {
  Matrix result(rows.rows(), rows.columns());
  for (int64_t first = 0; first < blocks.rows(); first += blocks.columns()) {
    ConstMatrixView block = getDiagonalBlock(blocks, first);
    multiply(getBlock(view(rows), 0, first, rows.rows(), block.extent(0)),
             transposed ? transpose(block) : block,
             getBlock(view(result), 0, first, rows.rows(), block.extent(0)), 1,
             0, precision);
  }
  return result;
}
