//===- ClusterProduct.cpp - The main loop of linear layers ----------------===//

#include "ClusterProduct.h"

#include "rptq/Codegen/Common/Math.h"

using namespace mlir;
using namespace mlir::rptq;
using namespace mlir::rptq::cpu;

/// How far ahead a prompt fetches scales. In decoding, the hardware does better
/// by itself.
static constexpr int64_t kPrefetchClusters = 4;

/// That pays for many rows. It is also how a tile takes part of a step, where
/// no zeros in the input cancel the rest.
bool ClusterProduct::unpacksFirst() const {
  int64_t padding = shape.input.isQuantized() ? e.lanes : 1;
  int64_t unit = shape.columns.isRagged() ? padding : shape.columns.clusterSize;
  return packing.getSlices() > 1 &&
         (isPrefill() || unit % layout.getStepChannels() != 0);
}

/// Whether unpacking moves each column's codes up until its zero point is the
/// largest code. That saves work on each sum, but needs a spare bit, and sums
/// within `kRounder`'s reach.
bool ClusterProduct::sharesZeroPoint() const {
  int64_t channels = mostSteps * shape.weight.getStepChannels();
  return isPrefill() && unpacksFirst() && !dot.isFloat() && !dot.emitSmall &&
         layout.lowBits == 0 && channels * getMostCode() * -INT8_MIN < 1 << 22;
}

/// A step is the fewest operands that fill whole words.
Expr ClusterProduct::read(const Expr &step, int64_t slice,
                          int64_t vector) const {
  auto load = [&](Expr word) {
    return getWords(step, *word.getIntegerLiteral(), vector * e.lanes).load(0);
  };
  return panel.prepare(packing.read(slice, load), terms[vector]);
}

/// Later tiles of a few rows find the cluster in cache, so the hardware would
/// stop fetching.
void ClusterProduct::prefetchForNextCluster(const Expr &step, int64_t slice,
                                            int64_t vector) const {
  for (int64_t word :
       llvm::seq(packing.getWords(slice), packing.getWords(slice + 1)))
    getWords(step + steps.end - steps.begin, word, vector * e.lanes)
        .prefetch(0);
}

/// Unpacks the cluster into scratch, as a panel of operands.
Array ClusterProduct::unpack() {
  int64_t slices = packing.getSlices();
  int64_t stepWords = slices * layout.width;
  int64_t channels = mostSteps * shape.weight.getStepChannels();
  Array operands =
      frame.allocate(dot.isFloat() ? e.f32 : e.i32,
                     channels / layout.getStepChannels() * stepWords);
  e.loop(steps, 1, [&](Expr step) {
    Array to = operands + (step - steps.begin) * stepWords;
    for (int64_t vector : llvm::seq(dot.tileVectors)) {
      Expr rise = 0;
      if (sharesZeroPoint())
        rise = packing.repeat(
            (terms[vector].negatedZeroPoint + getMostCode()).to(e.i32));
      // All loads come first, or each store would have its word loaded again.
      auto loaded = llvm::map_to_vector(llvm::seq(slices), [&](int64_t slice) {
        Expr operand = read(step, slice, vector);
        return sharesZeroPoint() ? operand + rise : operand;
      });
      for (auto [slice, operand] : llvm::enumerate(loaded))
        to.store(slice * layout.width + vector * e.lanes, operand);
    }
  });
  return operands + steps.begin * -stepWords;
}

/// Rows lie too far apart for the hardware to see what comes next. The next
/// cluster's weights come a few at a time, since a burst would stall.
void ClusterProduct::prefetchForNextTile(const Expr &first) const {
  int64_t bytes = shape.columns.isRagged()
                      ? shape.columns.channels / shape.columns.clusters
                      : shape.columns.clusterSize;
  if (dot.isFloat())
    bytes *= kWordBytes;
  Expr tile = (first - frame.rows.begin) / schedule.tileRows;
  Expr isLast = frame.rows.end < first + 2 * schedule.tileRows;
  Expr nextRow = select(isLast, frame.rows.begin, first + schedule.tileRows);
  Expr nextCluster = select(isLast, cluster + 1, cluster);
  for (int64_t row : llvm::seq(schedule.tileRows)) {
    Array codes =
        input.getWords(nextRow + row, cluster).as(e.i8) +
        (columns.getChannels(cluster).begin * (dot.isFloat() ? kWordBytes : 1) +
         (nextCluster - cluster) * bytes);
    for (int64_t offset = 0; offset < bytes; offset += kCacheLine)
      codes.prefetch(offset);
  }
  constexpr int64_t kLines = 2;
  for (int64_t row = 0; row < layout.width; row += layout.width / layout.banks)
    for (int64_t line : llvm::seq(kLines))
      getWords(steps.end, 0, row)
          .as(e.i8)
          .prefetch((tile * kLines + line) * kCacheLine);
}

/// Many rows of floats outgrow a core's caches. The first clusters each fetch a
/// row of a tile's.
void ClusterProduct::prefetchForEpilogue(const Expr &first) const {
  auto prefetch = [&](StringRef name, const std::optional<RowLayout> &rows) {
    if (!rows || rows->isQuantized())
      return;
    Array floats = frame.getRows(name, *rows)
                       .getFloats(first + min(cluster, schedule.tileRows - 1));
    for (int64_t column = 0; column < layout.width; column += kLineWords)
      floats.prefetch(panel.index * layout.width + column);
  };
  prefetch("result", shape.result);
  prefetch("multiplier", shape.multiplier);
  prefetch("residual", shape.residual);
}

Expr ClusterProduct::addSums(const Expr &total, const Expr &sums,
                             const RowTerms &row,
                             const PanelTerms &columns) const {
  if (dot.isFloat())
    return fma(sums, columns.scale, total);
  if (!sharesZeroPoint())
    return addCluster(total, sums.to(e.f32), row, columns);
  // Near `kRounder` a float's bits count ones, so one integer addition both
  // applies the zero point and converts. Taking it out again is exact, since
  // the scale is a bfloat16. The zero point is spelt as a vector, or LLVM would
  // spend an instruction on broadcasting.
  const Expr &own = terms.front().negatedZeroPoint;
  Expr start = fma(own - (own + getMostCode()), row.codeSum, kRounder);
  Expr raised = (sums + start.bitcast(e.i32)).bitcast(e.f32);
  return fma(fma(raised, columns.scale, columns.scale * -kRounder), row.scale,
             total);
}

void ClusterProduct::multiplyTile(const Expr &first, int64_t rows,
                                  const Array &from, const Array &to) const {
  bool isWhole = rows == schedule.tileRows;
  if (isPrefill() && isWhole) {
    prefetchForNextTile(first);
    prefetchForEpilogue(first);
    for (int64_t index = 0; index < rows * layout.width; index += kLineWords)
      to.prefetch(index);
  }
  auto loadPanel = [&](Expr step, int64_t slice, int64_t vector) {
    if (unpacksFirst())
      return unpacked.load(step * layout.width + vector * e.lanes);
    if (!isPrefill() && isWhole)
      prefetchForNextCluster(step, slice, vector);
    return read(step, slice, vector);
  };
  auto loadRow = [&](int64_t row, Expr word) {
    return input.getWords(first + row, cluster)[word];
  };
  RowTerms rowTerms;
  auto accumulate = [&](int64_t row, int64_t vector, Expr sums) {
    if (vector == 0 && !dot.isFloat())
      rowTerms = input.getTerms(first + row, cluster);
    int64_t index = row * layout.width + vector * e.lanes;
    to.store(index, addSums(from.load(index), sums, rowTerms, terms[vector]));
  };
  emitTile(
      e, dot,
      {.rows = rows,
       .vectors = dot.tileVectors,
       .steps = unpacksFirst() ? columns.getRuns(cluster, dot.depth) : steps,
       .slices = unpacksFirst() ? 1 : packing.getSlices(),
       .mostUnsigned = getMostCode() * (sharesZeroPoint() ? 2 : 1),
       // The prefetcher follows a load that has one stride.
       .staysRolled = !unpacksFirst() && !isPrefill(),
       .loadPanel = loadPanel,
       .loadRow = loadRow},
      accumulate);
}

void ClusterProduct::emit(function_ref<Array(Expr)> getOld,
                          function_ref<Array(Expr)> getNew) {
  if (layout.isQuantized() && isPrefill())
    panel.prefetchTerms(cluster + kPrefetchClusters);
  for (int64_t vector : llvm::seq(dot.tileVectors))
    terms.push_back(panel.getTerms(cluster, vector * e.lanes, e.lanes));
  if (unpacksFirst())
    unpacked = unpack();

  // Whole tiles, then two rows, which still keep the multipliers busy, and then
  // one.
  Expr begin = frame.rows.begin;
  for (int64_t rows = schedule.tileRows; rows > 0;
       rows = std::min<int64_t>(rows - 1, 2)) {
    Expr end = frame.rows.end - (frame.rows.end - begin) % rows;
    e.loop({begin, end}, rows, [&](Expr first) {
      Array from = getOld(first);
      multiplyTile(first, rows, from, getNew(first));
    });
    begin = end;
  }
}
