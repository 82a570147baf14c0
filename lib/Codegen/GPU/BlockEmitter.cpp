//===- BlockEmitter.cpp - A thread block as a team ------------------------===//

#include "BlockEmitter.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "rptq/Codegen/Common/Math.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::rptq;
using namespace mlir::rptq::cuda;

static constexpr auto kGlobal =
    static_cast<unsigned>(NVVM::NVVMMemorySpace::Global);
static constexpr auto kShared =
    static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared);

BlockEmitter::BlockEmitter(const ImplicitLocOpBuilder &builder, int64_t threads)
    : Emitter(builder, kWarpSize), threads(threads),
      thread(*this, gpu::ThreadIdOp::create(*this, gpu::Dimension::x)),
      warp(thread / kWarpSize), lane(thread % kWarpSize) {}

Expr BlockEmitter::combineLanes(
    Expr value, int64_t lowestBit,
    function_ref<Expr(const Expr &, const Expr &)> combine) {
  for (int64_t bit = 1 << lowestBit; bit < kWarpSize; bit *= 2)
    value = combine(value, exchangeLanes(value.splat(1), bit).getElement(0));
  return value;
}

Expr BlockEmitter::exchangeLanes(const Expr &value, int64_t bit) {
  auto other = gpu::ShuffleOp::create(*this, value.getElement(0).getValue(),
                                      static_cast<int32_t>(bit), kWarpSize,
                                      gpu::ShuffleMode::XOR);
  return Expr(*this, other.getShuffleResult()).splat(1);
}

void BlockEmitter::replaceBits(const Array &words, const Expr &mask,
                               const Expr &bits) {
  bool isByLane = isa<VectorType>(bits.getType());
  Value pointer = (words + (isByLane ? lane : 0)).getPointer(kGlobal);
  auto update = [&](LLVM::AtomicBinOp kind, const Expr &operand) {
    LLVM::AtomicRMWOp::create(*this, kind, pointer,
                              operand.materialize(*this, i32),
                              LLVM::AtomicOrdering::monotonic);
  };
  update(LLVM::AtomicBinOp::_and, mask ^ -1);
  update(LLVM::AtomicBinOp::_or, isByLane ? bits.getElement(0) : bits);
}

Expr BlockEmitter::sumOfLanes(const Expr &value) {
  return combineLanes(value.getElement(0), 0, std::plus());
}

Expr BlockEmitter::maxOfLanes(const Expr &value) {
  return combineLanes(value.getElement(0), 0, max);
}

Expr BlockEmitter::getRoundedByte(const Expr &x) {
  // Taking the float's low bits will not do. Where `st.b8` is given a register
  // that a float instruction wrote, ptxas 13.0 stores its value, not its bits.
  return (x - kRounder).to(i32).to(i8);
}

void BlockEmitter::sharedLoop(const Interval &range, int64_t step,
                              function_ref<void(Expr)> body) {
  if (isInSharedLoop) {
    loop(range, step, body);
    return;
  }
  llvm::SaveAndRestore inside(isInSharedLoop, true);
  loop({range.begin + warp * step, range.end}, step * getWarps(), body);
}

Expr BlockEmitter::sharedSum(const Interval &range, int64_t step,
                             function_ref<Expr(Expr)> term) {
  warpSums.store(warp,
                 Emitter::sharedSum({range.begin + warp * step, range.end},
                                    step * getWarps(), term));
  synchronize();
  Expr sum = warpSums[0];
  for (int64_t other = 1; other < getWarps(); ++other)
    sum = sum + warpSums[other];
  // The next sum uses the same scratch.
  synchronize();
  return sum;
}

void BlockEmitter::scalarLoop(const Interval &range,
                              function_ref<void(Expr)> body) {
  loop({range.begin + thread, range.end}, threads, body);
}

void BlockEmitter::synchronize() { gpu::BarrierOp::create(*this); }

void BlockEmitter::synchronizeWarp() {
  NVVM::SyncWarpOp::create(*this, Expr(-1).materialize(*this, i32));
}

Expr BlockEmitter::loadLanes(Value memref, const Expr &first, Value mask) {
  Value position = index(first + lane);
  if (!mask)
    return Expr(*this, memref::LoadOp::create(*this, memref, position))
        .splat(1);
  Type element = cast<MemRefType>(memref.getType()).getElementType();
  auto op = scf::IfOp::create(
      *this, Expr(*this, mask).getElement(0).getValue(),
      [&](OpBuilder &, Location) {
        scf::YieldOp::create(
            *this, memref::LoadOp::create(*this, memref, position).getResult());
      },
      [&](OpBuilder &, Location) {
        scf::YieldOp::create(*this, Expr(0).materialize(*this, element));
      });
  return Expr(*this, op.getResult(0)).splat(1);
}

void BlockEmitter::storeLanes(Value memref, const Expr &first, Value mask,
                              Value value) {
  Value position = index(first + lane);
  auto store = [&] {
    memref::StoreOp::create(*this, Expr(*this, value).getElement(0).getValue(),
                            memref, position);
  };
  if (mask)
    branch(Expr(*this, mask).getElement(0), store);
  else
    store();
}

llvm::MaybeAlign BlockEmitter::getAlignment(VectorType vector) const {
  return llvm::Align(vector.getNumElements() * vector.getElementTypeBitWidth() /
                     8);
}

void BlockEmitter::copyAsync(const Array &to, const Array &from,
                             int64_t bytes) {
  // Only a copy of 16 bytes can pass the first-level cache by.
  auto caching = bytes == 16 ? NVVM::LoadCacheModifierKind::CG
                             : NVVM::LoadCacheModifierKind::CA;
  Value destination = to.getPointer(kShared);
  NVVM::CpAsyncOp::create(*this, destination, from.getPointer(kGlobal), bytes,
                          caching, /*cpSize=*/Value());
}

void BlockEmitter::commitCopies() { NVVM::CpAsyncCommitGroupOp::create(*this); }

void BlockEmitter::awaitCopies(int64_t pending) {
  NVVM::CpAsyncWaitGroupOp::create(*this, pending);
}

Exprs BlockEmitter::loadMatrices(const Array &row) {
  constexpr int64_t kMatrices = 4;
  Type type = LLVM::LLVMStructType::getLiteral(
      getContext(), SmallVector<Type>(kMatrices, i32));
  Value words = NVVM::LdMatrixOp::create(
      *this, type, row.getPointer(kShared), kMatrices, NVVM::MMALayout::row,
      getAttr<NVVM::LdStMatrixShapeAttr>(8, 8), NVVM::LdStMatrixEltType::B16);
  Exprs result;
  for (int64_t matrix : llvm::seq(kMatrices))
    result.emplace_back(*this,
                        LLVM::ExtractValueOp::create(*this, words, matrix));
  return result;
}

Expr BlockEmitter::arriveLast(const Array &counter, int64_t blocks) {
  // Through the barriers, one thread's fences order the whole block's accesses.
  Array arrivals = warpSums.as(i32);
  synchronize();
  branch(equal(thread, 0), [&] {
    NVVM::MembarOp::create(*this, NVVM::MemScopeKind::GPU);
    Value pointer = counter.getPointer(kGlobal);
    Expr earlier(
        *this, LLVM::AtomicRMWOp::create(*this, LLVM::AtomicBinOp::add, pointer,
                                         Expr(1).materialize(*this, i32),
                                         LLVM::AtomicOrdering::monotonic));
    NVVM::MembarOp::create(*this, NVVM::MemScopeKind::GPU);
    arrivals.store(0, earlier);
    branch(equal(earlier, blocks - 1), [&] { counter.store(0, 0); });
  });
  synchronize();
  return equal(arrivals[0], blocks - 1);
}
