//===- WideVectors.h - Hot loops in the CPU's widest vectors --------------===//

#ifndef RPTQ_SUPPORT_WIDEVECTORS_H
#define RPTQ_SUPPORT_WIDEVECTORS_H

#include <cmath>

// Clang leaves out the inline functions that a clone calls. And a clone is
// chosen while its library loads, before ThreadSanitizer has started.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
/// Compiles a function once for each width of vector.
#define RPTQ_WIDEST_VECTORS [[gnu::target_clones("avx512f", "avx2", "default")]]

// glibc has these for vectors, but declares that only under -ffast-math.
extern "C" {
#pragma omp declare simd notinbranch
float expf(float) noexcept;
#pragma omp declare simd notinbranch
float erff(float) noexcept;
}
#else
#define RPTQ_WIDEST_VECTORS
#endif

#endif // RPTQ_SUPPORT_WIDEVECTORS_H
