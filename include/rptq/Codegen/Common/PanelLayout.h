//===- PanelLayout.h - How a weight is packed -----------------------------===//
//
// A packed matrix is its panels (see DotInstruction.h), then bfloat16 scales by
// panel, cluster and row, then zero points likewise. Down a panel, each row's
// operands are packed as Packing.h says. A warp loads four words of a row at
// once, so there the operands are dealt in turn to four *streams*, each packed
// by itself, whose words are interleaved.
//
// A CPU's prefetcher does best on two runs of memory at once, so there the left
// halves of all panels come first, as one *bank*, and then the right halves.
//
// A weight with a shortlist is three *planes*, whose products add up to its
// own. The first two follow each other down the same panels. The remainder is a
// matrix of its own, by rows, since few of those are read. With 4 of 7 bits on
// top:
//
//   bits 6 to 3 | exact    | top
//   bits 2 to 0 | clusters | remainder
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_CODEGEN_COMMON_PANELLAYOUT_H
#define RPTQ_CODEGEN_COMMON_PANELLAYOUT_H

#include "rptq/Codegen/Common/DotInstruction.h"
#include "rptq/Codegen/Common/Packing.h"
#include "rptq/Model/Weight.h"

namespace mlir::rptq {

struct PanelLayout {
  static PanelLayout get(RankedTensorType matrix, const DotInstruction &dot);

  Interval getClusters() const { return {firstCluster, endCluster}; }
  int64_t getPanels() const { return llvm::divideCeilSigned(rows, width); }
  bool isQuantized() const { return packing.holdsCodes(); }
  /// The columns whose operands fill whole words of one stream.
  int64_t getStepChannels() const {
    return packing.getSlices() * packing.depth;
  }
  /// Where a word of a panel's row lies, in words.
  template <typename Index>
  Index locate(const Index &panel, const Index &word, const Index &row) const {
    int64_t bankWidth = width / banks;
    return ((row / bankWidth * getPanels() + panel) * rowWords + firstWord +
            word) *
               bankWidth +
           row % bankWidth;
  }
  /// This with each row by itself.
  PanelLayout byRows() const;
  int64_t getScalesOffset() const;
  int64_t getZeroPointsOffset() const;
  int64_t getBytes() const;
  bool operator==(const PanelLayout &) const = default;

  /// Packs `weight` into `bytes`, which are zero.
  void pack(const Weight &weight, MutableArrayRef<char> bytes) const;

  /// The rows of the matrix in one panel.
  int64_t width = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t clusters = 0;
  Packing packing;
  int64_t streams = 1;
  int64_t banks = 1;

  int64_t rowWords = 0;

  // Where a plane lies. Its `columns` are its own, and the rest is its
  // matrix's.
  int64_t firstColumn = 0;
  int64_t firstWord = 0;
  int64_t firstCluster = 0;
  int64_t endCluster = 0;
  /// The low bits of each code that are left to the remainder.
  int64_t lowBits = 0;
  bool isRemainder = false;
};

/// How the weight of a linear layer is stored.
struct Planes {
  /// Uses a shortlist if `dot` suits it.
  static Planes get(LinearOp op, const DotInstruction &dot);
  bool operator==(const Planes &) const = default;

  /// What every result reads: the whole weight, or the exact and top planes.
  std::vector<PanelLayout> scanned;
  std::optional<PanelLayout> remainder = {};
};

/// One panel of a plane, in a kernel.
class Panel {
public:
  Panel(Emitter &e, const PanelLayout &layout, const Array &matrix,
        const Expr &index)
      : index(index), e(e), layout(layout), matrix(matrix) {}

  /// A word of a stream for each row from `row` to the end of its bank, and
  /// then the later words.
  Array getWords(const Expr &word, const Expr &stream = 0,
                 const Expr &row = 0) const;
  /// What the dot instruction takes for an `operand` of a cluster: for a float
  /// instruction, codes less their zero point.
  Expr prepare(const Expr &operand, const PanelTerms &terms) const;
  /// The terms of `count` rows from `row`, or as scalars if `count` is 0. Float
  /// weights have a scale of 1.
  PanelTerms getTerms(const Expr &cluster, const Expr &row,
                      int64_t count) const;
  void prefetchTerms(const Expr &cluster) const;

  const Expr index;

private:
  Array getScales(const Expr &cluster) const;
  Array getZeroPoints(const Expr &cluster) const;

  Emitter &e;
  PanelLayout layout;
  Array matrix;
};

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_COMMON_PANELLAYOUT_H
