//===- DiagonalBlocks.cpp - The diagonal of a large square matrix ---------===//

#include "DiagonalBlocks.h"

using namespace mlir;
using namespace mlir::rptq;

std::vector<double> rptq::getDiagonal(const DiagonalBlocks &blocks) {
  std::vector<double> diagonal(blocks.rows());
  for (int64_t i = 0; i < blocks.rows(); ++i)
    diagonal[i] = blocks(i, i % blocks.columns());
  return diagonal;
}

void rptq::addUpperBlockGrams(const Matrix &rows, DiagonalBlocks &sums,
                              Precision precision) {
  for (int64_t first = 0; first < sums.rows(); first += sums.columns()) {
    Block2D sum = getDiagonalBlock(sums, first);
    addUpperGram(view(rows).block(0, first, rows.rows(), sum.columns), sum,
                 precision);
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
    ConstBlock2D block = getDiagonalBlock(blocks, first);
    multiply(view(rows).block(0, first, rows.rows(), block.rows),
             transposed ? block.transposed() : block,
             view(result).block(0, first, rows.rows(), block.rows), 1, 0,
             precision);
  }
  return result;
}
