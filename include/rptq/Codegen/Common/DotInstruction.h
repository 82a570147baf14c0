//===- DotInstruction.h - The descriptor of a product ---------------------===//
//
// Every product in a model is built from one instruction: in each lane, it
// multiplies two 32-bit *words* element by element and adds all of that to an
// accumulator. A word is four codes, or one float.
//
// A *tile* multiplies a few rows by a few vectors of a *panel*. Step `s` of a
// panel holds word `s` of each of its columns, side by side:
//
//            lane 0      lane 1
//   step 0   w[0][0:4]   w[1][0:4]  ...     times a[row][0:4] in every lane
//   step 1   w[0][4:8]   w[1][4:8]  ...     times a[row][4:8] in every lane
//
// Weights, keys and values are all laid out as panels.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_CODEGEN_COMMON_DOTINSTRUCTION_H
#define RPTQ_CODEGEN_COMMON_DOTINSTRUCTION_H

#include "rptq/Codegen/Common/Emitter.h"

namespace mlir::rptq {

inline constexpr int64_t kWordBytes = 4;
inline constexpr int64_t kLineWords = kCacheLine / kWordBytes;

struct DotInstruction {
  /// All three are vectors of words. The sums are exact.
  using EmitFn = Expr(const Expr &sums, const Expr &unsignedWords,
                      const Expr &signedWords);

  constexpr int64_t getPanelWidth() const { return lanes * tileVectors; }
  bool isWarpWide() const { return columnWords > 1; }
  bool isFloat() const { return depth == 1; }
  /// The float multiply-add that fills the same registers.
  DotInstruction getFloatForm() const;
  bool operator==(const DotInstruction &) const = default;

  /// Words in a vector.
  int64_t lanes;
  /// Elements in a word.
  int64_t depth;
  /// The largest tile whose accumulators and operands fit in registers.
  int64_t tileRows;
  int64_t tileVectors;
  /// Null for an instruction of a whole warp, which `WarpTile` emits.
  EmitFn *emit;
  /// If not null, a cheaper form for unsigned elements below 128.
  EmitFn *emitSmall = nullptr;
  /// Whether that form keeps two sums of 16 bits in each word.
  bool hasHalfSums = false;
  /// The consecutive words of each column that one instruction takes.
  int64_t columnWords = 1;
};

struct Tile {
  int64_t rows;
  int64_t vectors;
  Interval steps;
  /// A step may give several words for each column, as packed codes do.
  int64_t slices = 1;
  bool panelIsUnsigned = true;
  /// No element of the unsigned side is larger.
  int64_t mostUnsigned = UINT8_MAX;
  /// As for `Emitter::fold`.
  bool staysRolled = false;
  function_ref<Expr(Expr step, int64_t slice, int64_t vector)> loadPanel;
  /// One word, by its index in the row.
  function_ref<Expr(int64_t row, Expr word)> loadRow;
};

/// Multiplies a tile, and passes each vector of sums to `use`.
void emitTile(Emitter &e, const DotInstruction &dot, const Tile &tile,
              function_ref<void(int64_t row, int64_t vector, Expr sums)> use);

/// What one side of a product over a cluster contributes beside its codes.
///
/// Rows hold signed codes `a`, and panels unsigned codes `w` with a zero point.
/// With scales 0.5 and 2, a = [3, -1], w = [9, 4] and zero point 8:
///
///   0.5 * 2 * (3 * (9 - 8) - 1 * (4 - 8))
///     = 0.5 * 2 * ((3 * 9 - 1 * 4) - 8 * (3 - 1))
///
/// So the instruction sees raw codes, and each row carries the sum of its own.
/// A zero point of the rows leaves a term that does not depend on the row,
/// which is added to a bias beforehand.
struct RowTerms {
  Expr scale;
  Expr codeSum;
};
struct PanelTerms {
  Expr scale;
  Expr negatedZeroPoint;
};

/// `total` plus the real value of a cluster's `sums`.
Expr addCluster(const Expr &total, const Expr &sums, const RowTerms &row,
                const PanelTerms &panel);

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_COMMON_DOTINSTRUCTION_H
