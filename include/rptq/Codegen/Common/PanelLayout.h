//===- PanelLayout.h - Weights in memory ----------------------------------===//
//
// A packed matrix is its panels of words (see DotInstruction.h), then bfloat16
// scales by panel, cluster and row, then zero points likewise. At 4 bits a step
// has two slices: its words hold four codes in their low nibbles and four more
// in their high ones, so a shift and a mask unpack them. Those are the next
// four on a CPU. A warp takes four steps at once, and their high nibbles
// continue where their low ones end.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_CODEGEN_COMMON_PANELLAYOUT_H
#define RPTQ_CODEGEN_COMMON_PANELLAYOUT_H

#include "rptq/Codegen/Common/DotInstruction.h"
#include "rptq/Model/Weight.h"

namespace mlir::rptq {

struct PanelLayout {
  static PanelLayout get(RankedTensorType matrix, const DotInstruction &dot);
  static bool supports(RankedTensorType matrix);

  int64_t getPanels() const { return llvm::divideCeilSigned(rows, width); }
  bool isQuantized() const { return bits != 32; }
  int64_t getSlices() const { return isQuantized() ? 8 / bits : 1; }
  /// The columns of the matrix in one step.
  int64_t getStepChannels() const { return 32 / bits; }
  int64_t getSteps() const;
  /// The first of the columns in a slice of a step.
  template <typename Index>
  Index getColumn(const Index &step, int64_t slice) const {
    int64_t word = getStepChannels() / getSlices();
    return (step / run * (run * getSlices()) + slice * run + step % run) * word;
  }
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
  int64_t bits = 0;
  /// The steps whose slices are interleaved.
  int64_t run = 1;
};

/// One panel of a packed matrix, in a kernel.
class Panel {
public:
  Panel(Emitter &e, const PanelLayout &layout, const Array &matrix,
        const Expr &index)
      : e(e), layout(layout), matrix(matrix), index(index) {}

  /// A word for each row of the panel, and then those of later steps.
  Array getStep(const Expr &step) const;
  /// The codes of one slice of packed `words`, a byte each.
  Expr getSlice(const Expr &words, int64_t slice) const;
  /// The terms of `count` rows from `row`, or as scalars if `count` is 0.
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
