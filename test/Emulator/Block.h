//===- Block.h - Run a grid, with a fiber for each thread -----------------===//

#ifndef TEST_EMULATOR_BLOCK_H
#define TEST_EMULATOR_BLOCK_H

#include "Jit.h"
#include "Traffic.h"

namespace emulator {

/// In which order blocks, warps and lanes take their turns. A warp runs as far
/// as it can before the next starts, and a lane likewise, so a missing barrier
/// shows in one order or another.
enum class Order : uint8_t { Forward, Backward, Random };

struct Grid {
  unsigned blocksX;
  unsigned blocksY;
  unsigned threads;
  unsigned sharedBytes;
  std::vector<uint64_t> parameters;
};

/// Throws if a thread does what a GPU would not allow. `counts` may be null.
void runGrid(EntryFn *entry, const Grid &grid, Order order, Counts *counts);

} // namespace emulator

#endif // TEST_EMULATOR_BLOCK_H
