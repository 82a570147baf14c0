//===- Traffic.h - Count what a kernel asks of memory ---------------------===//

#ifndef TEST_EMULATOR_TRAFFIC_H
#define TEST_EMULATOR_TRAFFIC_H

#include <cstdint>
#include <span>
#include <unordered_set>
#include <vector>

namespace emulator {

struct Counts {
  int64_t blocks = 0;
  /// The 32-byte sectors of global memory that each block reads, in bytes. A
  /// sector that a block reads again is taken to be in its first-level cache.
  int64_t readBytes = 0;
  /// Of loads of 16 bytes a lane: the bytes that they ask for, and the bytes of
  /// the sectors that each instruction touches. Coalesced, the two are equal.
  int64_t wideBytes = 0;
  int64_t wideSectorBytes = 0;
  /// Passes over the banks of shared memory, and those of them that conflicts
  /// add.
  int64_t sharedPasses = 0;
  int64_t bankConflicts = 0;
};

struct Access {
  uintptr_t address;
  uint32_t bytes;
  uint32_t site;
  int lane;
  bool isShared;
  bool isWrite;
};

/// Counts the accesses of one block.
class TrafficCounter {
public:
  explicit TrafficCounter(Counts &counts) : counts(counts) { ++counts.blocks; }

  /// Takes what the lanes of a warp did between two points where they meet. The
  /// nth time that each comes to a site is one instruction.
  void addWarp(std::span<const Access> accesses);

private:
  void addGlobal(std::span<const Access> instruction);
  void addShared(std::span<const Access> instruction);

  Counts &counts;
  std::unordered_set<uintptr_t> sectorsRead;
};

} // namespace emulator

#endif // TEST_EMULATOR_TRAFFIC_H
