//===- Memory.h - Guarded, poisoned memory --------------------------------===//

#ifndef TEST_EMULATOR_MEMORY_H
#define TEST_EMULATOR_MEMORY_H

#include <cstddef>
#include <cstdint>
#include <span>

namespace emulator {

/// What memory holds until it is written: NaN as a float, and -1 as an index.
inline constexpr char kPoison = -1;

uintptr_t allocateGlobal(size_t bytes);
bool freeGlobal(uintptr_t address);
size_t getAllocatedBytes();
/// Whether the bytes lie inside one allocation.
bool isGlobal(uintptr_t address, size_t bytes);

/// The most that a block may have. Blocks run one at a time, and all use this.
std::span<char> getSharedMemory();

inline char *toPointer(uintptr_t address) {
  return reinterpret_cast<char *>(address); // NOLINT(performance-no-int-to-ptr)
}

} // namespace emulator

#endif // TEST_EMULATOR_MEMORY_H
