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

PanelLayout PanelLayout::get(RankedTensorType matrix, int64_t width) {
  QuantizedType type = getQuantization(matrix);
  return {.width = width,
          .panels = llvm::divideCeilSigned(matrix.getDimSize(0), width),
          .columns = matrix.getDimSize(1),
          .clusters = type ? type.getNumClusters() : 0,
          .bits = type ? type.getBits() : 32};
}

int64_t PanelLayout::getScalesOffset() const {
  return panels * getSteps() * width * kWordBytes;
}

int64_t PanelLayout::getZeroPointsOffset() const {
  return getScalesOffset() + panels * clusters * width * kScaleBytes;
}

int64_t PanelLayout::getBytes() const {
  return getZeroPointsOffset() + panels * clusters * width;
}

void PanelLayout::pack(const Weight &weight,
                       MutableArrayRef<char> bytes) const {
  auto *words = reinterpret_cast<uint32_t *>(bytes.data());
  auto *scales = reinterpret_cast<uint16_t *>(bytes.data() + getScalesOffset());
  auto *zeroPoints =
      reinterpret_cast<uint8_t *>(bytes.data() + getZeroPointsOffset());

  int64_t steps = getSteps();
  int64_t stepChannels = getStepChannels();
  auto getWord = [&](int64_t row, int64_t step) {
    if (!isQuantized())
      return std::bit_cast<uint32_t>(weight.values(row, step));
    uint32_t word = 0;
    ArrayRef<uint8_t> codes = weight.codes.row(row)
                                  .drop_front(step * stepChannels)
                                  .take_front(stepChannels);
    for (auto [i, code] : llvm::enumerate(codes))
      word |= uint32_t{code} << (i % kWordBytes * 8 + i / kWordBytes * bits);
    return word;
  };

  for (int64_t row : llvm::seq(weight.type.getDimSize(0))) {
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
                           int64_t lanes) const {
  auto read = [&](const Array &array) {
    return (lanes ? array.load(row, lanes) : array[row]).zeroExtend(e.i32);
  };
  return {(read(getScales(cluster)) << 16).bitcast(e.f32),
          (0 - read(getZeroPoints(cluster))).to(e.f32)};
}

void Panel::prefetchTerms(const Expr &cluster) const {
  getScales(cluster).prefetch(0);
  getScales(cluster).prefetch(layout.width / 2);
  getZeroPoints(cluster).prefetch(0);
}
