//===- GPTQ.cpp - Round a weight by clusters ------------------------------===//

#include "GPTQ.h"

#include "Statistics.h"
#include "rptq/Interpreter/MatrixProduct.h"
#include "llvm/Support/Parallel.h"

using namespace mlir;
using namespace mlir::rptq;

/// Rows do not affect each other, so each thread takes a band of them.
static constexpr int64_t kBandRows = 128;
/// Errors go to the columns of a block one by one, and past it in one product.
static constexpr int64_t kBlockColumns = 32;

namespace {
/// Rounds a band of rows. It holds them transposed, so that every inner loop
/// runs across rows and is vectorized.
class BandRounder {
public:
  BandRounder(const Matrix &values, int64_t firstRow, const Matrix &factor,
              Weight &result)
      : firstRow(firstRow), rows(std::min(kBandRows, values.rows() - firstRow)),
        maxCode(getQuantization(result.type).getMaxCode()), factor(factor),
        result(result),
        columns(values
                    .gatherRows(llvm::to_vector(
                        llvm::seq<int32_t>(firstRow, firstRow + rows)))
                    .transposed()) {}

  void roundCluster(int64_t cluster, int64_t begin, int64_t end, bool clips);

private:
  using PerRow = std::array<float, kBandRows>;
  struct Grids {
    PerRow scale;
    PerRow zeroPoint;
  };

  /// The code of `value` in `row`, less the zero point.
  float getSteps(const Grids &grids, int64_t row, float value) const {
    float zero = grids.zeroPoint[row];
    return std::min(std::max(std::nearbyint(value / grids.scale[row]), -zero),
                    static_cast<float>(maxCode) - zero);
  }
  /// How much an error in a column costs once others have made up for it.
  float getSensitivity(int64_t column) const {
    return factor.empty() ? 1 : 1 / factor(column, column);
  }

  Grids chooseGrids(int64_t begin, int64_t end, bool clips) const;
  void roundBlock(const Grids &grids, int64_t begin, int64_t end);

  int64_t firstRow;
  int64_t rows;
  int32_t maxCode;
  const Matrix &factor;
  Weight &result;
  Matrix columns;
};
} // namespace

BandRounder::Grids BandRounder::chooseGrids(int64_t begin, int64_t end,
                                            bool clips) const {
  PerRow low = {};
  PerRow high = {};
  for (int64_t j = begin; j < end; ++j) {
    for (int64_t i = 0; i < rows; ++i) {
      low[i] = std::min(low[i], columns(j, i));
      high[i] = std::max(high[i], columns(j, i));
    }
  }
  auto cover = [&](float share) {
    Grids grids = {};
    for (int64_t i = 0; i < rows; ++i) {
      Grid grid = Grid::cover(share * low[i], share * high[i], maxCode);
      grids.scale[i] = grid.scale;
      grids.zeroPoint[i] = grid.zeroPoint;
    }
    return grids;
  };

  Grids best = cover(1);
  if (!clips)
    return best;
  PerRow least;
  least.fill(HUGE_VALF);
  // From the whole range down to 62% of it.
  for (int percent = 100; percent >= 62; percent -= 2) {
    Grids grids = cover(static_cast<float>(percent) / 100);
    PerRow loss = {};
    for (int64_t j = begin; j < end; ++j) {
      float sensitivity = getSensitivity(j);
      for (int64_t i = 0; i < rows; ++i) {
        float value = columns(j, i);
        float error =
            (value - grids.scale[i] * getSteps(grids, i, value)) * sensitivity;
        loss[i] += error * error;
      }
    }
    for (int64_t i = 0; i < rows; ++i) {
      if (loss[i] >= least[i])
        continue;
      least[i] = loss[i];
      best.scale[i] = grids.scale[i];
      best.zeroPoint[i] = grids.zeroPoint[i];
    }
  }
  return best;
}

void BandRounder::roundBlock(const Grids &grids, int64_t begin, int64_t end) {
  // A column that is done holds its error, in the units of the factor's row.
  for (int64_t j = begin; j < end; ++j) {
    MutableArrayRef<float> column = columns.row(j);
    float sensitivity = getSensitivity(j);
    for (int64_t i = 0; i < rows; ++i) {
      float steps = getSteps(grids, i, column[i]);
      result.codes(firstRow + i, j) =
          static_cast<uint8_t>(steps + grids.zeroPoint[i]);
      column[i] = (column[i] - grids.scale[i] * steps) * sensitivity;
    }
    for (int64_t later = j + 1; later < end && !factor.empty(); ++later) {
      float share = factor(j, later);
      for (int64_t i = 0; i < rows; ++i)
        columns(later, i) -= share * column[i];
    }
  }

  int64_t left = columns.rows() - end;
  if (left > 0 && !factor.empty())
    multiply(view(factor).block(begin, end, end - begin, left).transposed(),
             view(columns).block(begin, 0, end - begin, rows),
             view(columns).block(end, 0, left, rows), -1, 1);
}

void BandRounder::roundCluster(int64_t cluster, int64_t begin, int64_t end,
                               bool clips) {
  Grids grids = chooseGrids(begin, end, clips);
  for (int64_t i = 0; i < rows; ++i) {
    result.scales(firstRow + i, cluster) = grids.scale[i];
    result.zeroPoints(firstRow + i, cluster) =
        static_cast<uint8_t>(grids.zeroPoint[i]);
  }
  for (int64_t block = begin; block < end; block += kBlockColumns)
    roundBlock(grids, block, std::min(block + kBlockColumns, end));
}

Weight rptq::roundWeight(const Matrix &values, RankedTensorType type,
                         const Matrix &factor, bool clips) {
  SmallVector<int32_t> bounds = getQuantization(type).getClusterBounds();
  int64_t clusters = std::ssize(bounds) - 1;
  Weight result = {.type = type,
                   .codes = {values.rows(), values.columns()},
                   .scales = {values.rows(), clusters},
                   .zeroPoints = {values.rows(), clusters}};
  int64_t bands = llvm::divideCeilSigned(values.rows(), kBandRows);
  llvm::parallelFor(0, bands, [&](int64_t band) {
    BandRounder rounder(values, band * kBandRows, factor, result);
    for (int64_t cluster = 0; cluster < clusters; ++cluster)
      rounder.roundCluster(cluster, bounds[cluster], bounds[cluster + 1],
                           clips);
  });
  return result;
}
