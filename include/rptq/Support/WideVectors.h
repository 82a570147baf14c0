//===- WideVectors.h - Hot loops in AVX2, where there is that -------------===//

#ifndef RPTQ_SUPPORT_WIDEVECTORS_H
#define RPTQ_SUPPORT_WIDEVECTORS_H

namespace mlir::rptq {

#ifdef __x86_64__
template <auto function>
[[gnu::target("avx2"), gnu::flatten]] void callInAVX2(auto... arguments) {
  function(arguments...);
}
#endif

/// Calls `function`, compiled once more for wider vectors if the CPU has them.
/// Loops over `exp()` gain the most.
template <auto function>
void callWithWideVectors(auto... arguments) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    callInAVX2<function>(arguments...);
    return;
  }
#endif
  function(arguments...);
}

} // namespace mlir::rptq

#endif // RPTQ_SUPPORT_WIDEVECTORS_H
