//===- Memory.h - Large blocks of memory ----------------------------------===//

#ifndef RPTQ_LIB_RUNTIME_MEMORY_H
#define RPTQ_LIB_RUNTIME_MEMORY_H

#include <cstddef>
#include <cstdint>
#include <vector>

namespace rptq_runtime {

/// Zeroed memory in huge pages, each of which costs nothing until it is
/// touched.
class Region {
public:
  explicit Region(int64_t bytes = 0) { grow(bytes); }
  Region(const Region &) = delete;
  Region &operator=(const Region &) = delete;
  ~Region();

  char *data() const { return start; }
  /// Keeps the contents, but may move them.
  void grow(int64_t bytes);

private:
  char *start = nullptr;
  size_t size = 0;
};

/// The KV cache of all sequences. Pages are known by their offsets, which stay
/// valid when the pool grows.
class PagePool {
public:
  explicit PagePool(int64_t pageBytes) : pageBytes(pageBytes) {}

  char *data() const { return region.data(); }
  /// The page may hold what an earlier sequence left there.
  int64_t take();
  void giveBack(int64_t page) noexcept { freePages.push_back(page); }

private:
  int64_t pageBytes;
  int64_t pages = 0;
  Region region;
  /// Has room for every page, so that giving one back cannot fail.
  std::vector<int64_t> freePages;
};

} // namespace rptq_runtime

#endif // RPTQ_LIB_RUNTIME_MEMORY_H
