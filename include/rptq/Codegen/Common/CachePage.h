//===- CachePage.h - One head's share of a page ---------------------------===//
//
// Keys are a panel whose columns are tokens, and values a panel whose columns
// are channels, so that both products of attention are plain tiles. Both are
// packed as Packing.h says. Two floats for each token follow:
//
//   score = gain * (q . k) + offset      a logarithm to base 2
//
// Where a value has its own scale, the offset is the logarithm of that, so
// `exp2(score)` is already the weight of the value's codes. With the scale
// taken out again, it is the token's share of softmax's denominator.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_CODEGEN_COMMON_CACHEPAGE_H
#define RPTQ_CODEGEN_COMMON_CACHEPAGE_H

#include "rptq/Codegen/Common/Program.h"

namespace mlir::rptq {

using rptq_runtime::kPageTokens;
static_assert(kPageTokens == AttentionOp::kBlockSize);

struct PageLayout {
  /// A head's first channel need not start a word, so that keys line up with
  /// the words of the query.
  int64_t getKeySteps() const {
    return headSize / dot.depth + (headSize % dot.depth == 0 ? 0 : 2);
  }
  int64_t getValueVectors() const {
    return llvm::divideCeilSigned(headSize, dot.lanes);
  }
  int64_t getValueWidth() const { return getValueVectors() * dot.lanes; }
  int64_t getKeyWords() const {
    return keys.getWords(getKeySteps()) * kPageTokens;
  }
  int64_t getValueWords() const {
    return values.getWords(kPageTokens / dot.depth) * getValueWidth();
  }
  int64_t getBytes() const {
    return 4 * (getKeyWords() + getValueWords() + 2 * kPageTokens);
  }
  /// Only whole bytes reach the sign bit of the operand that the values are.
  bool hasSignedValues() const { return !dot.isFloat() && values.bits == 8; }
  bool operator==(const PageLayout &) const = default;

  DotInstruction dot;
  int64_t headSize;
  Packing keys;
  Packing values;
};

/// A page, in a kernel.
struct Page {
  /// Page number `index` of the sequence that `row` belongs to.
  Page(Frame &frame, const PageLayout &layout, const Expr &row,
       const Expr &index, const Expr &head) {
    Emitter &e = frame.e;
    Expr start = frame["page_starts"].as(e.i32).loadIndex(row);
    Expr offset = frame["pages"].as(e.getI64Type()).loadIndex(start + index);
    keys = (frame["cache"] + (offset + head * layout.getBytes())).as(e.i32);
    values = keys + layout.getKeyWords();
    gains = (values + layout.getValueWords()).as(e.f32);
    offsets = gains + kPageTokens;
  }

  Array keys;
  Array values;
  Array gains;
  Array offsets;
};

/// A page holds unsigned codes. A row's signed code is that less this centre,
/// and then twice that if it is fitted, which the token's floats make up for.
inline double getCentre(const RowLayout &rows) {
  return (1 << (rows.bits - 1)) - (rows.isFitted ? 0.5 : 0);
}

/// Whether `rows` are consecutive tokens of one sequence.
Expr isOneRun(Frame &frame, const Interval &rows);

/// The score of a key that a query may not see. It is finite, so that the
/// difference of two is zero.
inline constexpr double kHiddenScore = -1e30;

/// What every kernel that attends over the cache needs.
struct AttentionShape {
  /// Launches the kernel that adds the keys and values of `op` to the cache.
  /// Passes what a `Page` needs, "positions", "query", "key" for its clusters
  /// as the query has them, and "heads", a part for each head of a quantized
  /// key.
  static AttentionShape get(AttentionOp op, Arguments &arguments,
                            ProgramBuilder &builder);

  /// Passes what `applyValueTerms` needs.
  static void addValueTerms(AttentionOp op, Arguments &arguments,
                            ProgramBuilder &builder);

  /// The terms of a cluster of the keys, beside each key's own gain.
  PanelTerms getKeyTerms(Frame &frame, const Expr &cluster) const;

  /// The operand at `step` of the keys or values, for the dot instruction.
  /// `load` takes the index of a word in the panel's first column.
  Expr readKeys(const Expr &step, const PanelTerms &terms,
                function_ref<Expr(Expr)> load) const;
  Expr readValues(const Expr &step, function_ref<Expr(Expr)> load) const;
  /// What takes the scales of the values back out of weights.
  Expr getReciprocals(const Expr &offsets) const;

  bool needsWeightSum() const {
    return value.isStatic || (value.isQuantized() && !page.hasSignedValues());
  }
  /// Turns a weighted sum of the values' codes into one of the values, given
  /// the sum of the weights. `read` takes the channel's element from an array.
  Expr applyValueTerms(Frame &frame, const Expr &codes,
                       function_ref<Expr()> getWeightSum,
                       function_ref<Expr(const Array &)> read) const;

  bool operator==(const AttentionShape &) const = default;

  PageLayout page;
  RowLayout query;
  RowLayout key;
  RowLayout value;
  /// The query heads that share a key head.
  int64_t groupSize;
};

/// Launches that first kernel. `cache` has the arguments that a `Page` needs.
void planAppend(AttentionOp op, const PageLayout &page, const Arguments &cache,
                ProgramBuilder &builder);

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_COMMON_CACHEPAGE_H
