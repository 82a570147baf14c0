//===- Recycling.h - Reuse the memory of large matrices -------------------===//

#ifndef RPTQ_SUPPORT_RECYCLING_H
#define RPTQ_SUPPORT_RECYCLING_H

#include <cstddef>

namespace mlir::rptq {

/// While one of these exists, large blocks that are freed are kept for reuse,
/// as long as that adds nothing to the most memory that has been in use.
/// Calibration makes and drops matrices of a few sizes without end, and fresh
/// pages from the kernel would take a sixth of its time.
class RecyclingScope {
public:
  RecyclingScope();
  RecyclingScope(const RecyclingScope &) = delete;
  ~RecyclingScope();
};

void *allocateRecycled(size_t bytes);
void freeRecycled(void *block, size_t bytes);

template <typename T>
struct RecyclingAllocator {
  using value_type = T; // NOLINT(readability-identifier-naming)

  T *allocate(size_t count) {
    return static_cast<T *>(allocateRecycled(count * sizeof(T)));
  }
  void deallocate(T *block, size_t count) {
    freeRecycled(block, count * sizeof(T));
  }
  bool operator==(const RecyclingAllocator &) const = default;
};

} // namespace mlir::rptq

#endif // RPTQ_SUPPORT_RECYCLING_H
