//===- PanelLayout.cpp - Weights in memory --------------------------------===//

#include "rptq/Codegen/Common/PanelLayout.h"

using namespace mlir;
using namespace mlir::rptq;

static constexpr int64_t kWordBytes = 4;
static constexpr int64_t kScaleBytes = 2;

bool PanelLayout::supports(RankedTensorType matrix) {
  QuantizedType type = getQuantization(matrix);
  return !type || type.getBits() == 4 || type.getBits() == 8;
}

PanelLayout PanelLayout::get(RankedTensorType matrix,
                             const DotInstruction &dot) {
  QuantizedType type = getQuantization(matrix);
  return {.width = dot.getPanelWidth(),
          .rows = matrix.getDimSize(0),
          .columns = matrix.getDimSize(1),
          .clusters = type ? type.getNumClusters() : 0,
          .bits = type ? type.getBits() : 32,
          .run = std::max<int64_t>(dot.columnWords / 2, 1)};
}

int64_t PanelLayout::getSteps() const {
  // Whole runs, of 4-bit codes or of twice as many steps of 8-bit ones.
  int64_t unit = isQuantized() ? 8 * run : 1;
  return llvm::divideCeilSigned(columns, unit) * unit / getStepChannels();
}

int64_t PanelLayout::getScalesOffset() const {
  return getPanels() * getSteps() * width * kWordBytes;
}

int64_t PanelLayout::getZeroPointsOffset() const {
  return getScalesOffset() + getPanels() * clusters * width * kScaleBytes;
}

int64_t PanelLayout::getBytes() const {
  return getZeroPointsOffset() + getPanels() * clusters * width;
}

void PanelLayout::pack(const Weight &weight,
                       MutableArrayRef<char> bytes) const {
  auto *words = reinterpret_cast<uint32_t *>(bytes.data());
  auto *scales = reinterpret_cast<uint16_t *>(bytes.data() + getScalesOffset());
  auto *zeroPoints =
      reinterpret_cast<uint8_t *>(bytes.data() + getZeroPointsOffset());

  int64_t steps = getSteps();
  SmallVector<int64_t> firstColumns;
  for (int64_t step = 0; step < steps; ++step)
    for (int64_t slice = 0; slice < getSlices(); ++slice)
      firstColumns.push_back(getColumn(step, slice));
  int64_t slices = getSlices();
  auto getWord = [&](int64_t row, int64_t step) {
    if (!isQuantized())
      return std::bit_cast<uint32_t>(weight.values(row, step));
    uint32_t word = 0;
    for (int64_t slice = 0; slice < slices; ++slice) {
      int64_t first = firstColumns[step * slices + slice];
      for (int64_t i = 0; i < kWordBytes && first + i < columns; ++i)
        word |= uint32_t{weight.codes(row, first + i)}
                << (8 * i + slice * bits);
    }
    return word;
  };

  for (int64_t row : llvm::seq(rows)) {
    int64_t panel = row / width;
    int64_t lane = row % width;
    for (int64_t step = 0; step < steps; ++step)
      words[(panel * steps + step) * width + lane] = getWord(row, step);
    for (int64_t cluster = 0; cluster < clusters; ++cluster) {
      int64_t at = (panel * clusters + cluster) * width + lane;
      scales[at] = toBFloat16(weight.scales(row, cluster));
      zeroPoints[at] = weight.zeroPoints(row, cluster);
    }
  }
}

Array Panel::getStep(const Expr &step) const {
  return matrix.as(layout.isQuantized() ? e.i32 : e.f32) +
         (index * layout.getSteps() + step) * layout.width;
}

Expr Panel::getSlice(const Expr &words, int64_t slice) const {
  if (layout.getSlices() == 1)
    return words;
  return (words >> (slice * layout.bits)) & 0x0F0F0F0F;
}

Array Panel::getScales(const Expr &cluster) const {
  return (matrix + layout.getScalesOffset()).as(e.i16) +
         (index * layout.clusters + cluster) * layout.width;
}

Array Panel::getZeroPoints(const Expr &cluster) const {
  return matrix + layout.getZeroPointsOffset() +
         (index * layout.clusters + cluster) * layout.width;
}

PanelTerms Panel::getTerms(const Expr &cluster, const Expr &row,
                           int64_t count) const {
  auto read = [&](const Array &array) {
    return (count ? array.load(row, count) : array[row]).zeroExtend(e.i32);
  };
  return {(read(getScales(cluster)) << 16).bitcast(e.f32),
          (0 - read(getZeroPoints(cluster))).to(e.f32)};
}

void Panel::prefetchTerms(const Expr &cluster) const {
  getScales(cluster).prefetch(0);
  getScales(cluster).prefetch(layout.width / 2);
  getZeroPoints(cluster).prefetch(0);
}
