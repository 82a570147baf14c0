//===- GPTQ.cpp - Round a weight by clusters ------------------------------===//

#include "GPTQ.h"

#include "Clustering.h"
#include "Hessian.h"
#include "Statistics.h"
#include "rptq/Interpreter/MatrixProduct.h"
#include "rptq/Support/WideVectors.h"
#include "llvm/Support/Parallel.h"

using namespace mlir;
using namespace mlir::rptq;

/// Each thread takes a band of rows: this many, unless rows affect each other.
static constexpr int64_t kBandRows = 128;
/// Errors go to the columns of a block one by one, and past it in one product.
static constexpr int64_t kBlockColumns = 32;

RPTQ_WIDEST_VECTORS static void subtractScaled(MutableArrayRef<float> from,
                                               float factor,
                                               ArrayRef<float> values) {
#pragma omp simd
  for (size_t i = 0; i < from.size(); ++i)
    from[i] -= factor * values[i];
}

namespace {
/// Rounds a band of rows. It holds them transposed, so that every inner loop
/// runs across rows and is vectorized.
class BandRounder {
public:
  /// `rowFactor`, if not empty, is to `sources` what `factor` is to columns.
  BandRounder(const Matrix &values, ArrayRef<int32_t> sources,
              const Matrix &factor, const Matrix &rowFactor, Weight &result)
      : sources(sources), rows(std::ssize(sources)),
        maxCode(getQuantization(result.type).getMaxCode()), factor(factor),
        rowFactor(rowFactor), result(result),
        columns(values.gatherRows(sources).transposed()) {}

  void roundCluster(int64_t cluster, int64_t begin, int64_t end, bool clips);

private:
  using PerRow = std::vector<float>;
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
    return factor.empty() ? 1 : 1 / factor[column, column % factor.columns()];
  }
  /// Where the columns end that make up for the error in `column`.
  int64_t getReach(int64_t column) const {
    if (factor.empty())
      return columns.rows();
    return std::min(column - column % factor.columns() + factor.columns(),
                    columns.rows());
  }

  Grids chooseGrids(int64_t begin, int64_t end, bool clips) const;
  PerRow roundColumn(const Grids &grids, PerRow column) const;
  void roundBlock(const Grids &grids, int64_t begin, int64_t end);

  ArrayRef<int32_t> sources;
  int64_t rows;
  int32_t maxCode;
  const Matrix &factor;
  const Matrix &rowFactor;
  Weight &result;
  Matrix columns;
};
} // namespace

BandRounder::Grids BandRounder::chooseGrids(int64_t begin, int64_t end,
                                            bool clips) const {
  PerRow low(rows);
  PerRow high(rows);
  for (int64_t j = begin; j < end; ++j) {
    for (int64_t i = 0; i < rows; ++i) {
      low[i] = std::min(low[i], columns[j, i]);
      high[i] = std::max(high[i], columns[j, i]);
    }
  }
  auto cover = [&](float share) {
    Grids grids = {PerRow(rows), PerRow(rows)};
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
  PerRow least(rows, HUGE_VALF);
  // From the whole range down to 62% of it.
  for (int percent = 100; percent >= 62; percent -= 2) {
    Grids grids = cover(static_cast<float>(percent) / 100);
    PerRow loss(rows);
    for (int64_t j = begin; j < end; ++j) {
      float sensitivity = getSensitivity(j);
      for (int64_t i = 0; i < rows; ++i) {
        float value = columns[j, i];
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

BandRounder::PerRow BandRounder::roundColumn(const Grids &grids,
                                             PerRow column) const {
  for (int64_t i = 0; i < rows; ++i) {
    float value = column[i];
    column[i] = getSteps(grids, i, value);
    if (rowFactor.empty())
      continue;
    float error = (value - grids.scale[i] * column[i]) / rowFactor[i, i];
    subtractScaled(MutableArrayRef(column).drop_front(i + 1), error,
                   rowFactor.row(i).drop_front(i + 1));
  }
  return column;
}

void BandRounder::roundBlock(const Grids &grids, int64_t begin, int64_t end) {
  // A column that is done holds its error, in the units of the factor's row.
  for (int64_t j = begin; j < end; ++j) {
    MutableArrayRef<float> column = columns.row(j);
    float sensitivity = getSensitivity(j);
    PerRow steps = roundColumn(grids, column.vec());
    for (int64_t i = 0; i < rows; ++i) {
      result.codes[sources[i], j] =
          static_cast<uint8_t>(steps[i] + grids.zeroPoint[i]);
      column[i] = (column[i] - grids.scale[i] * steps[i]) * sensitivity;
    }
    for (int64_t later = j + 1; later < end && !factor.empty(); ++later)
      subtractScaled(columns.row(later), factor[j, later % factor.columns()],
                     column);
  }

  int64_t left = getReach(begin) - end;
  if (left > 0 && !factor.empty())
    multiply(transpose(getBlock(view(factor), begin, end % factor.columns(),
                                end - begin, left)),
             getBlock(view(columns), begin, 0, end - begin, rows),
             getBlock(view(columns), end, 0, left, rows), -1, 1);
}

void BandRounder::roundCluster(int64_t cluster, int64_t begin, int64_t end,
                               bool clips) {
  Grids grids = chooseGrids(begin, end, clips);
  for (int64_t i = 0; i < rows; ++i) {
    result.scales[sources[i], cluster] = grids.scale[i];
    result.zeroPoints[sources[i], cluster] =
        static_cast<uint8_t>(grids.zeroPoint[i]);
  }
  for (int64_t block = begin; block < end;) {
    int64_t next = std::min({block + kBlockColumns, end, getReach(block)});
    roundBlock(grids, std::exchange(block, next), next);
  }
}

/// Puts the rows of a block of `fisher` in the order to round them in, and
/// returns their factor, or nothing if errors there are not felt.
static Matrix orderRows(const Matrix &values, const Matrix &fisher,
                        MutableArrayRef<int32_t> rows) {
  // The first rows have the most others to make up for them.
  std::vector<double> harm(rows.size());
  for (auto [index, row] : llvm::enumerate(rows))
    for (float value : values.row(row))
      harm[index] += double{fisher.row(row)[index]} * value * value;
  SmallVector<int32_t> order = rankLargestFirst(harm);
  llvm::transform(order, rows.begin(),
                  std::bind_front(std::plus(), rows.front()));

  // The samples are few, so correlations are trusted only in part.
  constexpr float kShrinkage = 0.5F;
  Matrix block = fisher.gatherRows(rows).gatherColumns(order);
  for (int64_t i = 0; i < block.rows(); ++i)
    block[i, i] *= 1 + kShrinkage;
  return Hessian(std::move(block))
      .factorInverse(/*damping=*/1e-4F)
      .value_or(Matrix());
}

Weight rptq::roundWeight(const Matrix &values, RankedTensorType type,
                         const Matrix &factor, bool clips,
                         const Matrix &fisher) {
  SmallVector<int32_t> bounds = getQuantization(type).getClusterBounds();
  int64_t clusters = std::ssize(bounds) - 1;
  Weight result = {.type = type,
                   .codes = {values.rows(), values.columns()},
                   .scales = {values.rows(), clusters},
                   .zeroPoints = {values.rows(), clusters}};
  int64_t size = fisher.empty() ? kBandRows : fisher.columns();
  llvm::parallelFor(
      0, llvm::divideCeilSigned(values.rows(), size), [&](int64_t band) {
        auto rows = llvm::to_vector(llvm::seq<int32_t>(
            band * size, std::min((band + 1) * size, values.rows())));
        Matrix rowFactor =
            fisher.empty() ? Matrix() : orderRows(values, fisher, rows);
        BandRounder rounder(values, rows, factor, rowFactor, result);
        for (int64_t cluster = 0; cluster < clusters; ++cluster)
          rounder.roundCluster(cluster, bounds[cluster], bounds[cluster + 1],
                               clips);
      });
  return result;
}
