//===- Memory.h - Large blocks of memory ----------------------------------===//

#ifndef RPTQ_LIB_RUNTIME_CPU_MEMORY_H
#define RPTQ_LIB_RUNTIME_CPU_MEMORY_H

#include <cstddef>
#include <cstdint>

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

} // namespace rptq_runtime

#endif // RPTQ_LIB_RUNTIME_CPU_MEMORY_H
