//===- Emitter.h - Loops and memory for kernels ---------------------------===//

#ifndef RPTQ_CODEGEN_COMMON_EMITTER_H
#define RPTQ_CODEGEN_COMMON_EMITTER_H

#include "rptq/Codegen/Common/Expr.h"

namespace mlir::rptq {

/// A half-open range of indices.
struct Interval {
  Expr begin;
  Expr end;
};

using Exprs = SmallVector<Expr>;

/// A builder of scf and vector ops, for vectors of one number of lanes.
class Emitter : public ImplicitLocOpBuilder {
public:
  Emitter(const ImplicitLocOpBuilder &builder, int64_t lanes);

  Value index(const Expr &value) {
    return value.materialize(*this, getIndexType());
  }
  /// `value` in each lane of a vector of `element`.
  Expr vector(Type element, const Expr &value);
  /// Which lanes of a vector that starts at `first` lie before `end`.
  Expr lanesBefore(const Expr &first, const Expr &end);
  /// Which lanes of a vector that starts at `first` lie in `range`.
  Expr lanesIn(const Expr &first, const Interval &range);

  void loop(const Interval &range, int64_t step, function_ref<void(Expr)> body);
  /// A loop that carries values, and returns the last of them.
  Exprs fold(const Interval &range, int64_t step, ArrayRef<Expr> initial,
             function_ref<Exprs(Expr, ArrayRef<Expr>)> body);
  /// The same for one value.
  Expr foldOne(const Interval &range, int64_t step, const Expr &initial,
               function_ref<Expr(Expr, Expr)> body);
  void branch(const Expr &condition, function_ref<void()> then,
              function_ref<void()> otherwise);

  const int64_t lanes;
  const Type i8;
  const Type i16;
  const Type i32;
  const Type f32;
};

/// A place in a `memref<?xi8>`, read as an array of `element`.
class Array {
public:
  Array() = default;
  Array(Emitter &emitter, Value bytes)
      : emitter(&emitter), bytes(bytes), element(emitter.i8), offset(0) {}

  /// The same place, as an array of another element.
  Array as(Type other) const;
  /// The array that starts `count` elements on.
  Array operator+(const Expr &count) const;

  Expr operator[](const Expr &index) const;
  /// An integer element, as an index.
  Expr loadIndex(const Expr &index) const;
  /// A vector, of the emitter's lanes unless `lanes` is given.
  Expr load(const Expr &index, int64_t lanes = 0) const;
  /// Stores a scalar or a vector.
  void store(const Expr &index, const Expr &value) const;

  /// As `load` and `store`, for an array of `size` elements that need not be
  /// whole vectors. Lanes past the end read as zero.
  Expr loadWithin(int64_t size, const Expr &index) const;
  void storeWithin(int64_t size, const Expr &index, const Expr &value) const;

  /// Any index will do, even one past the end.
  void prefetch(const Expr &index) const;

private:
  Value getView() const;

  Emitter *emitter = nullptr;
  Value bytes;
  Type element;
  /// In bytes.
  Expr offset;
};

/// Loads the dialects whose ops kernels are made of.
void registerKernelDialects(DialectRegistry &registry);

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_COMMON_EMITTER_H
