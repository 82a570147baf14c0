//===- PanelLayout.cpp - Weights in memory --------------------------------===//

#include "rptq/Codegen/Common/PanelLayout.h"

#include "rptq/Runtime/Manifest.h"

using namespace mlir;
using namespace mlir::rptq;

static constexpr int64_t kScaleBytes = 2;

PanelLayout PanelLayout::get(RankedTensorType matrix,
                             const DotInstruction &dot) {
  QuantizedType type = getQuantization(matrix);
  PanelLayout layout = {
      .width = dot.getPanelWidth(),
      .rows = matrix.getDimSize(0),
      .columns = matrix.getDimSize(1),
      .clusters = type ? type.getNumClusters() : 0,
      .packing = {type ? type.getBits() : 32, type ? dot.depth : 1},
      .streams =
          type && dot.isWarpWide() && !dot.isFloat() ? dot.columnWords / 2 : 1,
      .banks = dot.isWarpWide() ? 1 : rptq_runtime::kWeightBanks};
  layout.endCluster = layout.clusters;
  // Whole steps of each stream, and at least the two operands of a warp's lane.
  int64_t unit = std::max<int64_t>(layout.packing.getSlices(), type ? 2 : 1);
  int64_t units = llvm::divideCeilSigned(
      layout.columns, unit * layout.packing.depth * layout.streams);
  layout.rowWords = layout.packing.getWords(units * unit) * layout.streams;
  return layout;
}

PanelLayout PanelLayout::byRows() const {
  PanelLayout result = *this;
  result.width = result.banks = 1;
  return result;
}

Planes Planes::get(LinearOp op, const DotInstruction &dot) {
  PanelLayout whole = PanelLayout::get(op.getWeight().getType(), dot);
  ShortlistAttr shortlist = op.getShortlistAttr();
  if (!shortlist || dot.isWarpWide() || dot.isFloat() ||
      shortlist.getGroups() % whole.width != 0)
    return {{whole}};
  // A cluster is whole vectors of a row, and whole steps at any width.
  ArrayRef<int32_t> sizes =
      getQuantization(op.getWeight().getType()).getClusterSizes();
  if (!llvm::all_equal(sizes) ||
      sizes.front() % (std::max<int64_t>(dot.lanes, 8) * dot.depth) != 0)
    return {{whole}};

  auto countWords = [](const PanelLayout &plane) {
    return plane.packing.getWords(plane.columns /
                                  (plane.packing.depth * plane.streams)) *
           plane.streams;
  };
  PanelLayout exact = whole;
  PanelLayout top = whole;
  exact.endCluster = top.firstCluster = shortlist.getExactClusters();
  exact.columns = top.firstColumn = exact.endCluster * sizes.front();
  top.columns -= exact.columns;

  PanelLayout remainder = top.byRows();
  remainder.isRemainder = true;
  remainder.packing.bits -= shortlist.getBits();
  remainder.streams = dot.lanes;
  remainder.rowWords = countWords(remainder);

  top.packing.bits = shortlist.getBits();
  top.lowBits = remainder.packing.bits;
  top.firstWord = countWords(exact);
  exact.rowWords = top.rowWords = top.firstWord + countWords(top);
  return {{exact, top}, remainder};
}

int64_t PanelLayout::getScalesOffset() const {
  return getPanels() * rowWords * width * kWordBytes;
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
      pieces.push_back({firstColumn + column,
                        *word.getIntegerLiteral() * streams + operand % streams,
                        mask, skipped});
      skipped += std::popcount(mask);
    });
  }

  int64_t pitch = width / banks;
  for (int64_t row : llvm::seq(rows)) {
    int64_t panel = row / width;
    int64_t lane = row % width;
    uint32_t *first = words + locate<int64_t>(panel, 0, lane);
    for (const Piece &piece : pieces) {
      uint32_t element =
          isQuantized()
              ? weight.codes[row, piece.column] >> lowBits
              : std::bit_cast<uint32_t>(weight.values[row, piece.column]);
      first[piece.word * pitch] |=
          element >> piece.skipped << std::countr_zero(piece.mask) & piece.mask;
    }
    for (int64_t cluster : llvm::seq(firstCluster, endCluster)) {
      int64_t at = (panel * clusters + cluster) * width + lane;
      scales[at] = toBFloat16(weight.scales[row, cluster] *
                              static_cast<float>(1 << lowBits));
      // The remainder takes as much of the zero point as centres it.
      int whole = weight.zeroPoints[row, cluster];
      int centre =
          std::min(whole, (1 << (isRemainder ? packing.bits : lowBits)) / 2);
      zeroPoints[at] = isRemainder ? centre : whole - centre;
    }
  }
}

Array Panel::getWords(const Expr &word, const Expr &stream,
                      const Expr &row) const {
  return matrix.as(e.i32) +
         layout.locate(index, word * layout.streams + stream, row);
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
          (0 - read(getZeroPoints(cluster))).to(e.f32) *
              (1.0 / (1 << layout.lowBits))};
}

void Panel::prefetchTerms(const Expr &cluster) const {
  getScales(cluster).prefetch(0);
  if (layout.width * kScaleBytes > kCacheLine)
    getScales(cluster).prefetch(kCacheLine / kScaleBytes);
  getZeroPoints(cluster).prefetch(0);
}
