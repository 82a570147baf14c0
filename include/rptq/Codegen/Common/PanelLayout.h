//===- PanelLayout.h - How a weight is packed -----------------------------===//
//
// A packed matrix is its panels (see DotInstruction.h), then bfloat16 scales by
// panel, cluster and row, then zero points likewise. Down a panel, each row's
// operands are packed as Packing.h says. A warp loads four words of a row at
// once, so there the operands are dealt in turn to four *streams*, each packed
// by itself, whose words are interleaved.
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

  int64_t getPanels() const { return llvm::divideCeilSigned(rows, width); }
  bool isQuantized() const { return packing.holdsCodes(); }
  /// The columns whose operands fill whole words of one stream.
  int64_t getStepChannels() const {
    return packing.getSlices() * packing.depth;
  }
  int64_t getRowWords() const;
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
};

/// One panel of a packed matrix, in a kernel.
class Panel {
public:
  Panel(Emitter &e, const PanelLayout &layout, const Array &matrix,
        const Expr &index)
      : e(e), layout(layout), matrix(matrix), index(index) {}

  /// A word of a stream for each row of the panel, and then the later words.
  Array getWords(const Expr &word, const Expr &stream = 0) const;
  /// What the dot instruction takes for an `operand` of a cluster: for a float
  /// instruction, codes less their zero point.
  Expr prepare(const Expr &operand, const PanelTerms &terms) const;
  /// The terms of `count` rows from `row`, or as scalars if `count` is 0. Float
  /// weights have a scale of 1.
  PanelTerms getTerms(const Expr &cluster, const Expr &row,
                      int64_t count) const;
  void prefetchTerms(const Expr &cluster) const;

private:
  Array getScales(const Expr &cluster) const;
  Array getZeroPoints(const Expr &cluster) const;

  Emitter &e;
  PanelLayout layout;
  Array matrix;
  Expr index;
};

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_COMMON_PANELLAYOUT_H
