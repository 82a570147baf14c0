//===- BlockEmitter.h - A thread block as a team --------------------------===//

#ifndef RPTQ_LIB_CODEGEN_GPU_BLOCKEMITTER_H
#define RPTQ_LIB_CODEGEN_GPU_BLOCKEMITTER_H

#include "rptq/Codegen/Common/Kernel.h"

namespace mlir::rptq::cuda {

inline constexpr int64_t kWarpSize = 32;

class BlockEmitter final : public Emitter {
public:
  /// Starts a kernel of `threads` threads, at the builder's insertion point.
  BlockEmitter(const ImplicitLocOpBuilder &builder, int64_t threads);

  /// The emitter of a GPU kernel's frame.
  static BlockEmitter &of(Frame &frame) {
    return static_cast<BlockEmitter &>(frame.e);
  }

  /// Takes the scratch that the block's own sums need.
  void reserveScratch(Frame &frame) {
    warpSums = frame.allocate(f32, getWarps());
  }

  int64_t getWarps() const { return threads / kWarpSize; }

  Expr sumOfLanes(const Expr &value) override;
  Expr maxOfLanes(const Expr &value) override;
  Expr getRoundedByte(const Expr &x) override;
  void sharedLoop(const Interval &range, int64_t step,
                  function_ref<void(Expr)> body) override;
  Expr sharedSum(const Interval &range, int64_t step,
                 function_ref<Expr(Expr)> term) override;
  void scalarLoop(const Interval &range,
                  function_ref<void(Expr)> body) override;
  Expr exchangeLanes(const Expr &value, int64_t bit) override;
  void replaceBits(const Array &words, const Expr &mask,
                   const Expr &bits) override;
  void synchronize() override;
  VectorType getLanesType(Type element) const override {
    return VectorType::get(1, element);
  }
  Expr getLaneNumbers() override { return lane.to(i32).splat(1); }
  Expr loadLanes(Value memref, const Expr &first, Value mask) override;
  void storeLanes(Value memref, const Expr &first, Value mask,
                  Value value) override;
  llvm::MaybeAlign getAlignment(VectorType vector) const override;

  /// Combines a scalar over the lanes whose numbers differ only in the bits
  /// from `lowestBit` up. Each of them gets the result.
  Expr combineLanes(Expr value, int64_t lowestBit,
                    function_ref<Expr(const Expr &, const Expr &)> combine);
  /// Makes each lane's stores visible to the others of its warp.
  void synchronizeWarp();

  /// Starts to copy `bytes`, which is 4 or 16, from global to shared memory.
  void copyAsync(const Array &to, const Array &from, int64_t bytes);
  /// Makes this thread's copies since the last call a group.
  void commitCopies();
  /// Waits for all but the latest `pending` of this thread's groups.
  void awaitCopies(int64_t pending);

  /// Each lane names a row of 16 bytes in shared memory, and each eight rows
  /// are a matrix. Lane `l` gets word `l % 4` of row `l / 4` of each of the
  /// four.
  Exprs loadMatrices(const Array &row);

  /// Whether this is the last of `blocks` blocks to arrive at `counter`, an i32
  /// that is zero between launches. If so, it sees all that they stored before.
  Expr arriveLast(const Array &counter, int64_t blocks);

  const int64_t threads;
  // Indices.
  Expr thread;
  Expr warp;
  Expr lane;

private:
  Array warpSums;
  bool isInSharedLoop = false;
};

} // namespace mlir::rptq::cuda

#endif // RPTQ_LIB_CODEGEN_GPU_BLOCKEMITTER_H
