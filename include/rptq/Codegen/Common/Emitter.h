//===- Emitter.h - Loops and memory for kernels ---------------------------===//

#ifndef RPTQ_CODEGEN_COMMON_EMITTER_H
#define RPTQ_CODEGEN_COMMON_EMITTER_H

#include "mlir/IR/BuiltinTypes.h"
#include "rptq/Codegen/Common/Expr.h"

namespace mlir::rptq {

inline constexpr int64_t kCacheLine = 64;

/// A half-open range of indices.
struct Interval {
  Expr begin;
  Expr end;
};

using Exprs = SmallVector<Expr>;
class Array;

/// Builds the scf and vector ops of a kernel.
///
/// Code that back ends share is written for a *team* of workers, each of which
/// handles a value in each of `lanes` lanes. This class is the CPU's team: one
/// thread, whose lanes are a vector. A GPU's team is a block, whose workers are
/// warps; there each thread sees its own lane, as a vector of one element. A
/// scalar is the same in all the lanes of a worker.
class Emitter : public ImplicitLocOpBuilder {
public:
  Emitter(const ImplicitLocOpBuilder &builder, int64_t lanes);
  virtual ~Emitter() = default;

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
  /// A loop that carries values, and returns the last of them. LLVM may unroll
  /// it, unless it `staysRolled`.
  Exprs fold(const Interval &range, int64_t step, ArrayRef<Expr> initial,
             function_ref<Exprs(Expr, ArrayRef<Expr>)> body,
             bool staysRolled = false);
  /// The same for one value.
  Expr foldOne(const Interval &range, int64_t step, const Expr &initial,
               function_ref<Expr(Expr, Expr)> body);
  void branch(const Expr &condition, function_ref<void()> then,
              function_ref<void()> otherwise = {});

  virtual Expr sumOfLanes(const Expr &value) { return sumOfElements(value); }
  virtual Expr maxOfLanes(const Expr &value) { return maxOfElements(value); }

  /// The integer in a float that `kRounder` has been added to, as a byte.
  virtual Expr getRoundedByte(const Expr &x) { return x.bitcast(i32).to(i8); }

  /// Gives each lane the value of the one whose number differs in the `bit`.
  virtual Expr exchangeLanes(const Expr &value, int64_t bit);

  /// A loop whose iterations the workers share. Inside another, it is plain.
  virtual void sharedLoop(const Interval &range, int64_t step,
                          function_ref<void(Expr)> body) {
    loop(range, step, body);
  }
  /// The sum over all lanes and iterations of a shared loop, for every worker.
  virtual Expr sharedSum(const Interval &range, int64_t step,
                         function_ref<Expr(Expr)> term);
  /// A loop of scalar code, whose iterations all threads share.
  virtual void scalarLoop(const Interval &range,
                          function_ref<void(Expr)> body) {
    loop(range, 1, body);
  }
  /// Sets the bits in `mask` of the first word of `words`, or of each lane's,
  /// to `bits`. On a GPU, other threads may be setting the word's other bits.
  virtual void replaceBits(const Array &words, const Expr &mask,
                           const Expr &bits);
  /// Makes each worker's stores visible to the others.
  virtual void synchronize() {}

  // How lanes meet memory. `mask` may be null.
  virtual VectorType getLanesType(Type element) const {
    return VectorType::get(lanes, element);
  }
  virtual Expr getLaneNumbers();
  virtual Expr loadLanes(Value memref, const Expr &first, Value mask);
  virtual void storeLanes(Value memref, const Expr &first, Value mask,
                          Value value);
  /// What one thread's access of a whole `vector` may assume of its address.
  virtual llvm::MaybeAlign getAlignment(VectorType vector) const { return {}; }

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
  /// An element for each lane.
  Expr load(const Expr &index) const;
  /// `count` elements for this thread, from a multiple of their size.
  Expr load(const Expr &index, int64_t count) const;
  /// Stores a scalar, or what either `load` gives.
  void store(const Expr &index, const Expr &value) const;
  /// Lanes that `mask` does not select read as zero, and are not stored.
  Expr loadIf(const Expr &mask, const Expr &index) const;
  void storeIf(const Expr &mask, const Expr &index, const Expr &value) const;

  /// As `load` and `store`, for an array of `size` elements that need not be
  /// whole vectors. Lanes past the end read as zero.
  Expr loadWithin(int64_t size, const Expr &index) const;
  void storeWithin(int64_t size, const Expr &index, const Expr &value) const;

  /// Any index will do, even one past the end.
  void prefetch(const Expr &index) const;

  /// An LLVM pointer to the first element, for ops that take no memref.
  Value getPointer(unsigned addressSpace) const;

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
