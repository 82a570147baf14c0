//===- WarpTile.h - A warp's product of a panel and rows ------------------===//
//
// A warp multiplies 32 columns of a panel by 8 rows. Write its lane as 4g + t.
// The lane loads 16 bytes, one word of columns 4g to 4g + 3, and gets their
// sums for rows 2t and 2t + 1.
//
// One instruction takes 16 columns, 8 rows and 32 channels, which are 8 words.
// Lane 4g + t gives it words t and t + 4 of row g, and of the columns that it
// calls g and g + 8. Those are taken to be 4g and 4g + 1, and for a second
// instruction 4g + 2 and 4g + 3. So the panels that a CPU reads suit it too,
// and no word ever moves between lanes.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_LIB_CODEGEN_GPU_WARPTILE_H
#define RPTQ_LIB_CODEGEN_GPU_WARPTILE_H

#include "BlockEmitter.h"
#include "rptq/Codegen/Common/DotInstruction.h"

namespace mlir::rptq::cuda {

/// `mma.sync.m16n8k32` on bytes.
inline constexpr DotInstruction kMMA = {.lanes = kWarpSize,
                                        .depth = 4,
                                        .tileRows = 8,
                                        .tileVectors = 1,
                                        .emit = nullptr,
                                        .columnWords = 8};
/// The channels of one instruction.
inline constexpr int64_t kDepth = kMMA.depth * kMMA.columnWords;
inline constexpr int64_t kLaneColumns = 4;
inline constexpr int64_t kLaneRows = 2;

/// Words t and t + 4: of a lane's four columns, or of row g.
using WordPair = std::array<Expr, 2>;

struct WarpTile {
  explicit WarpTile(BlockEmitter &e)
      : e(e), row(e.lane / 4), word(e.lane % 4),
        firstColumn(row * kLaneColumns) {}

  /// The lane's sums for `groups` groups of 8 rows: a vector of its columns for
  /// each of its rows.
  Exprs getZeros(Type element, int64_t groups = 1) const {
    Value zeros =
        Expr(0).materialize(e, VectorType::get(kLaneColumns, element));
    return Exprs(groups * kLaneRows, Expr(e, zeros));
  }
  /// The row of the sums at `index` among those.
  Expr getSumRow(int64_t index) const {
    return word * kLaneRows +
           (index / kLaneRows * kMMA.tileRows + index % kLaneRows);
  }

  /// Loads a pair of words with `load`, which takes a word's number.
  WordPair loadPair(function_ref<Expr(Expr word)> load) const {
    return {load(word), load(word + kMMA.columnWords / 2)};
  }

  /// Adds the product over 32 channels to the integer `sums` of one group.
  void multiply(MutableArrayRef<Expr> sums, const WordPair &panel,
                const WordPair &rows, bool panelIsUnsigned = true) const;

  /// Float sums, laid out the same way, over `steps` of one channel each.
  /// `loadPanel` gives the lane's columns, and `loadRow` a scalar.
  Exprs multiplyFloats(int64_t groups, const Interval &steps,
                       function_ref<Expr(Expr step)> loadPanel,
                       function_ref<Expr(Expr row, Expr step)> loadRow) const;

  /// Combines a scalar over the lanes that hold the same rows of the sums.
  Expr
  combineColumns(const Expr &value,
                 function_ref<Expr(const Expr &, const Expr &)> combine) const {
    return e.combineLanes(value, /*lowestBit=*/2, combine);
  }

  BlockEmitter &e;
  /// g, t and 4g.
  Expr row;
  Expr word;
  Expr firstColumn;
};

} // namespace mlir::rptq::cuda

#endif // RPTQ_LIB_CODEGEN_GPU_WARPTILE_H
