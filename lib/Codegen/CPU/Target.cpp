//===- Target.cpp - The CPUs that code is generated for -------------------===//

#include "rptq/Codegen/CPU/Target.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;
using namespace mlir::rptq;

static Expr emitVNNI(const Expr &sums, const Expr &unsignedWords,
                     const Expr &signedWords) {
  ImplicitLocOpBuilder &b = sums.getBuilder();
  Type byte = b.getI8Type();
  SmallVector<Value> operands = {sums.getValue(),
                                 unsignedWords.bitcast(byte).getValue(),
                                 signedWords.bitcast(byte).getValue()};
  return {b, LLVM::CallIntrinsicOp::create(
                 b, sums.getType(),
                 b.getStringAttr("llvm.x86.avx512.vpdpbusd.512"), operands)
                 .getResult(0)};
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
  // Tiles leave room for a step of the panel and a row's word, twice over where
  // bytes are widened, in 16 or 32 registers.
  return {
      {"x86-64-v3", kX86, v3, {8, 4, 4, 2, emitPortable}},
      {"x86-64-v4", kX86, v4, {16, 4, 4, 4, emitPortable}},
      {"x86-64-v4-vnni",
       kX86,
       extend(v4, {"avx512vnni"}),
       {16, 4, 6, 4, emitVNNI}},
      {"aarch64",
       "aarch64-unknown-linux-gnu",
       {"aarch64"},
       {8, 4, 3, 2, emitPortable}},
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
