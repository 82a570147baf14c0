//===- Target.cpp - The CPUs that code is generated for -------------------===//

#include "rptq/Codegen/CPU/Target.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;
using namespace mlir::rptq;

static Expr callIntrinsic(const Twine &name, Type result,
                          ArrayRef<Expr> operands) {
  ImplicitLocOpBuilder &b = operands.front().getBuilder();
  auto values = llvm::map_to_vector(operands, std::mem_fn(&Expr::getValue));
  return {
      b, LLVM::CallIntrinsicOp::create(b, result, b.getStringAttr(name), values)
             .getResult(0)};
}

static Expr asBytes(const Expr &words) {
  return words.bitcast(words.getBuilder().getI8Type());
}

static int64_t getBits(const Expr &words) {
  return 32 * cast<VectorType>(words.getType()).getNumElements();
}

static Expr emitVNNI(const Expr &sums, const Expr &unsignedWords,
                     const Expr &signedWords) {
  return callIntrinsic("llvm.x86.avx512.vpdpbusd." + Twine(getBits(sums)),
                       sums.getType(),
                       {sums, asBytes(unsignedWords), asBytes(signedWords)});
}

/// `vpmaddubsw` saturates, but two products of small elements never get there.
static Expr emitHalfSums(const Expr &sums, const Expr &unsignedWords,
                         const Expr &signedWords) {
  Builder &b = sums.getBuilder();
  Expr halves = sums.bitcast(b.getI16Type());
  Expr pairs = callIntrinsic(
      getBits(sums) == 256 ? "llvm.x86.avx2.pmadd.ub.sw"
                           : "llvm.x86.avx512.pmaddubs.w.512",
      halves.getType(), {asBytes(unsignedWords), asBytes(signedWords)});
  return (halves + pairs).bitcast(b.getI32Type());
}

/// `sdot` takes both sides as signed.
static Expr emitSignedDot(const Expr &sums, const Expr &lhs, const Expr &rhs) {
  return callIntrinsic("llvm.aarch64.neon.sdot", sums.getType(),
                       {sums, asBytes(lhs), asBytes(rhs)});
}

/// u * s = (u - 128) * s - (-128 * s), whose second term a tile's sums share.
static Expr emitOffsetDot(const Expr &sums, const Expr &unsignedWords,
                          const Expr &signedWords) {
  ImplicitLocOpBuilder &b = sums.getBuilder();
  auto splat = [&](uint32_t word) {
    return Expr(
        b, Expr(static_cast<int32_t>(word)).materialize(b, sums.getType()));
  };
  Expr signs = splat(0x80808080);
  return emitSignedDot(sums, unsignedWords ^ signs, signedWords) -
         emitSignedDot(splat(0), signs, signedWords);
}

/// Widens even and odd bytes to 16 bits in place, which needs no shuffle. LLVM
/// selects a widening multiply-add for the rest where there is one.
static Expr emitPortable(const Expr &sums, const Expr &unsignedWords,
                         const Expr &signedWords) {
  Builder &b = sums.getBuilder();
  Expr lhs = unsignedWords.bitcast(b.getI16Type());
  Expr rhs = signedWords.bitcast(b.getI16Type());
  auto multiply = [&](const Expr &left, const Expr &right) {
    return sumOfPairs(left.to(b.getI32Type()) * right.to(b.getI32Type()));
  };
  return sums + multiply(lhs & 0xFF, shiftRightSigned(rhs << 8, 8)) +
         multiply(lhs >> 8, shiftRightSigned(rhs, 8));
}

static Expr emitScale(const Expr &x, const Expr &exponent) {
  ImplicitLocOpBuilder &b = x.getBuilder();
  Expr allLanes(b, Expr(-1).materialize(b, b.getI16Type()));
  Expr currentRounding(b, Expr(4).materialize(b, b.getI32Type()));
  return callIntrinsic("llvm.x86.avx512.mask.scalef.ps.512", x.getType(),
                       {x, exponent, x, allLanes, currentRounding});
}

/// From the least capable to the most, in each architecture.
static std::vector<CPUTarget> getTargets() {
  constexpr StringLiteral kX86 = "x86_64-unknown-linux-gnu";
  auto extend = [](std::vector<std::string> base,
                   std::initializer_list<const char *> more) {
    llvm::append_range(base, more);
    return base;
  };
  auto v3 = extend({"x86_64"}, {"avx2", "fma", "bmi", "bmi2"});
  auto v4 = extend(v3, {"avx512f", "avx512bw", "avx512dq", "avx512vl"});
  constexpr StringLiteral kArm = "aarch64-unknown-linux-gnu";
  // Tiles leave room for a step of the panel and a row's word, twice over where
  // bytes are widened, in 16 or 32 registers.
  return {
      {"x86-64-v3", kX86, v3, {8, 4, 4, 2, emitPortable, emitHalfSums, true}},
      {"x86-64-v3-vnni", kX86, extend(v3, {"avxvnni"}), {8, 4, 6, 2, emitVNNI}},
      {"x86-64-v4",
       kX86,
       v4,
       {16, 4, 4, 4, emitPortable, emitHalfSums, true},
       emitScale},
      {"x86-64-v4-vnni",
       kX86,
       extend(v4, {"avx512vnni"}),
       {16, 4, 6, 4, emitVNNI},
       emitScale},
      {"aarch64", kArm, {"aarch64"}, {8, 4, 3, 2, emitPortable}},
      {"aarch64-dotprod",
       kArm,
       {"aarch64", "dotprod"},
       {4, 4, 4, 4, emitOffsetDot, emitSignedDot}},
  };
}

static bool runsOnHost(const CPUTarget &target) {
  llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  host[llvm::Triple(llvm::sys::getProcessTriple()).getArchName()] = true;
  return llvm::all_of(target.features,
                      [&](StringRef feature) { return host.lookup(feature); });
}

Expected<CPUTarget> CPUTarget::get(StringRef name) {
  std::vector<CPUTarget> targets = getTargets();
  for (CPUTarget &target : llvm::reverse(targets)) {
    if (name == target.name)
      return target;
    if (name == "host" && runsOnHost(target)) {
      target.tuning = llvm::sys::getHostCPUName();
      return target;
    }
  }
  if (name == "host")
    return makeError("this CPU is not supported: it needs AVX2, or AArch64");
  return makeError(
      "unknown target '{0}'; choose from host, {1}", name,
      llvm::join(llvm::map_range(targets, std::mem_fn(&CPUTarget::name)),
                 ", "));
}
