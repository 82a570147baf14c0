//===- CachePage.h - One head's share of a page ---------------------------===//
//
// Keys are a panel whose columns are tokens, and values a panel whose columns
// are channels, so that both products of attention are plain tiles. Three
// floats for each token follow:
//
//   score = gain * (q . k) + offset      a logarithm to base 2
//
// The offset includes the logarithm of the value's scale, so `exp2(score)` is
// already the weight of the value's codes. Times `reciprocal`, which undoes
// that scale, it is the token's share of softmax's denominator.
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
  int64_t getKeyWords() const { return getKeySteps() * kPageTokens; }
  int64_t getValueWords() const {
    return kPageTokens / dot.depth * getValueWidth();
  }
  int64_t getBytes() const {
    return 4 * (getKeyWords() + getValueWords() + 3 * kPageTokens);
  }
  bool operator==(const PageLayout &) const = default;

  DotInstruction dot;
  int64_t headSize;
};

/// A page, in a kernel.
struct Page {
  /// Page number `index` of the sequence that `row` belongs to.
  Page(Frame &frame, const PageLayout &layout, const Expr &row,
       const Expr &index, const Expr &head) {
    Emitter &e = frame.e;
    Expr start = frame["page_starts"].as(e.i32).loadIndex(row);
    Expr offset = frame["pages"].as(e.getI64Type()).loadIndex(start + index);
    keys = (frame["cache"] + (offset + head * layout.getBytes()))
               .as(layout.dot.isFloat() ? e.f32 : e.i32);
    values = keys + layout.getKeyWords();
    gains = (values + layout.getValueWords()).as(e.f32);
    offsets = gains + kPageTokens;
    reciprocals = offsets + kPageTokens;
  }

  /// Unsigned codes: a row's signed ones plus `kKeyBias`.
  Array keys;
  Array values;
  Array gains;
  Array offsets;
  Array reciprocals;
};

inline constexpr int64_t kKeyBias = 128;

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
  /// query.
  static AttentionShape get(AttentionOp op, Arguments &arguments,
                            ProgramBuilder &builder);

  /// Passes what `applyValueTerms` needs.
  static void addValueTerms(AttentionOp op, Arguments &arguments,
                            ProgramBuilder &builder);

  /// The terms of a cluster of the keys, beside each key's own gain.
  PanelTerms getKeyTerms(Frame &frame, const Expr &cluster) const;

  /// Turns a weighted sum of the values' codes into one of the values, given
  /// the sum of the weights. `read` takes the channel's element from an array.
  Expr applyValueTerms(Frame &frame, const Expr &codes,
                       function_ref<Expr()> getWeightSum,
                       function_ref<Expr(const Array &)> read) const;

  bool operator==(const AttentionShape &) const = default;

  PageLayout page;
  RowLayout query;
  RowLayout key;
  /// The query heads that share a key head.
  int64_t groupSize;
};

/// Launches that first kernel. `cache` has the arguments that a `Page` needs.
void planAppend(AttentionOp op, const PageLayout &page, const Arguments &cache,
                ProgramBuilder &builder);

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_COMMON_CACHEPAGE_H
