//===- PanelLayout.cpp - Weights in memory --------------------------------===//

#include "rptq/Codegen/Common/PanelLayout.h"

using namespace mlir;
using namespace mlir::rptq;

static constexpr int64_t kWordBytes = 4;
static constexpr int64_t kScaleBytes = 2;

PanelLayout PanelLayout::get(RankedTensorType matrix,
                             const DotInstruction &dot) {
  QuantizedType type = getQuantization(matrix);
  return {.width = dot.getPanelWidth(),
          .rows = matrix.getDimSize(0),
          .columns = matrix.getDimSize(1),
          .clusters = type ? type.getNumClusters() : 0,
          .packing = {type ? type.getBits() : 32, type ? dot.depth : 1},
          .streams = type && dot.isWarpWide() && !dot.isFloat()
                         ? dot.columnWords / 2
                         : 1};
}

int64_t PanelLayout::getRowWords() const {
  // Whole steps of each stream, and at least the two operands of a warp's lane.
  int64_t unit = std::max<int64_t>(packing.getSlices(), isQuantized() ? 2 : 1);
  int64_t units =
      llvm::divideCeilSigned(columns, unit * packing.depth * streams);
  return packing.getWords(units * unit) * streams;
}

int64_t PanelLayout::getScalesOffset() const {
  return getPanels() * getRowWords() * width * kWordBytes;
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

  // Where each column's bits go in a row: a word, the bits there, and how
  // many of the element's bits come before.
  struct Piece {
    int64_t column;
    int64_t word;
    uint32_t mask;
    int skipped;
  };
  std::vector<Piece> pieces;
  for (int64_t column : llvm::seq(columns)) {
    int64_t operand = column / packing.depth;
    int64_t field = llvm::maxUIntN(packing.bits)
                    << (column % packing.depth * packing.getFieldBits());
    int skipped = 0;
    packing.write(operand / streams, field, [&](Expr word, Expr, Expr bits) {
      auto mask = static_cast<uint32_t>(*bits.getIntegerLiteral());
      pieces.push_back({column,
                        *word.getIntegerLiteral() * streams + operand % streams,
                        mask, skipped});
      skipped += std::popcount(mask);
    });
  }

  int64_t rowWords = getRowWords();
  for (int64_t row : llvm::seq(rows)) {
    int64_t panel = row / width;
    int64_t lane = row % width;
    for (const Piece &piece : pieces) {
      uint32_t element =
          isQuantized()
              ? weight.codes(row, piece.column)
              : std::bit_cast<uint32_t>(weight.values(row, piece.column));
      words[(panel * rowWords + piece.word) * width + lane] |=
          element >> piece.skipped << std::countr_zero(piece.mask) & piece.mask;
    }
    for (int64_t cluster = 0; cluster < clusters; ++cluster) {
      int64_t at = (panel * clusters + cluster) * width + lane;
      scales[at] = toBFloat16(weight.scales(row, cluster));
      zeroPoints[at] = weight.zeroPoints(row, cluster);
    }
  }
}

Array Panel::getWords(const Expr &word, const Expr &stream) const {
  return matrix.as(e.i32) +
         (index * layout.getRowWords() + word * layout.streams + stream) *
             layout.width;
}

Expr Panel::prepare(const Expr &operand, const PanelTerms &terms) const {
  if (!layout.isQuantized() || layout.packing.depth > 1)
    return operand;
  // Under the exponent of 2^23, a float's low bits count ones. Setting that
  // joins the mask in one instruction, and saves a conversion.
  return (operand | 0x4B000000).bitcast(e.f32) +
         (terms.negatedZeroPoint - 0x1p23);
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
  if (!layout.isQuantized())
    return {1, 0};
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
