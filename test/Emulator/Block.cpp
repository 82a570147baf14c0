//===- Block.cpp - Run a grid, with a fiber for each thread ---------------===//

#include "Block.h"

#include "Instruction.h"
#include "Memory.h"
#include "llvm/Support/SaveAndRestore.h"

#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>

#include <cstring>
#include <numeric>
#include <optional>
#include <random>

using namespace emulator;
using Fiber = boost::context::fiber;

namespace {
struct Copy {
  uintptr_t to;
  uintptr_t from;
  uint32_t bytes;
  uint64_t group;
};

struct Thread {
  unsigned index = 0;
  /// Null once the thread has returned.
  Fiber fiber;
  // The instruction that it waits at.
  Opcode opcode = Opcode::Barrier;
  uint32_t site = 0;
  Registers *registers = nullptr;
  std::vector<Copy> copies;
  uint64_t committedGroups = 0;
};

class Block {
public:
  Block(const Grid &grid, unsigned index, Order order, Counts *counts)
      : grid(grid), index(index), order(order), threads(grid.threads) {
    if (counts)
      traffic.emplace(*counts);
  }

  void run(EntryFn *entry);
  // These run in the current thread's fiber.
  void execute(Opcode opcode, uint32_t site, Registers &registers);
  void access(uintptr_t address, uint32_t bytes, uint32_t alignment,
              uint32_t site, bool isWrite);

private:
  bool isShared(uintptr_t address, uint32_t bytes) const {
    uintptr_t offset =
        address - reinterpret_cast<uintptr_t>(getSharedMemory().data());
    return offset < grid.sharedBytes && offset + bytes <= grid.sharedBytes;
  }
  void yield() { scheduler = std::move(scheduler).resume(); }
  void stop(const char *reason) {
    fault = reason;
    yield();
  }
  void startCopy(uint32_t site, const Registers &registers, uint32_t bytes);
  void runWarp(std::span<Thread> warp);
  void runAll();

  const Grid &grid;
  unsigned index;
  Order order;
  std::vector<Thread> threads;
  Thread *current = nullptr;
  Fiber scheduler;
  const char *fault = nullptr;
  std::optional<TrafficCounter> traffic;
  std::vector<Access> accesses;
};
} // namespace

static Block *running;

static std::vector<unsigned> getTurns(unsigned count, Order order) {
  static std::minstd_rand random; // NOLINT(bugprone-random-generator-seed)
  std::vector<unsigned> turns(count);
  std::iota(turns.begin(), turns.end(), 0);
  if (order == Order::Backward)
    std::ranges::reverse(turns);
  else if (order == Order::Random)
    std::ranges::shuffle(turns, random);
  return turns;
}

void Block::access(uintptr_t address, uint32_t bytes, uint32_t alignment,
                   uint32_t site, bool isWrite) {
  bool inShared = isShared(address, bytes);
  if (!inShared && !isGlobal(address, bytes))
    stop("an access is out of bounds");
  if (address % alignment != 0)
    stop("an access is misaligned");
  if (traffic)
    accesses.push_back({address, bytes, site,
                        static_cast<int>(current->index % kWarpSize), inShared,
                        isWrite});
}

void Block::startCopy(uint32_t site, const Registers &registers,
                      uint32_t bytes) {
  Copy copy = {registers[0], registers[1], bytes, current->committedGroups};
  if (!isShared(copy.to, bytes) || !isGlobal(copy.from, bytes))
    stop("cp.async does not go from global to shared memory");
  access(copy.to, bytes, bytes, site, /*isWrite=*/true);
  access(copy.from, bytes, bytes, site, /*isWrite=*/false);
  // The old contents may be gone at once, and the new come only when awaited.
  std::memset(toPointer(copy.to), kPoison, bytes);
  current->copies.push_back(copy);
}

void Block::execute(Opcode opcode, uint32_t site, Registers &registers) {
  switch (opcode) {
  case Opcode::ThreadX:
    registers[0] = current->index;
    return;
  case Opcode::BlockX:
    registers[0] = index % grid.blocksX;
    return;
  case Opcode::BlockY:
    registers[0] = index / grid.blocksX;
    return;
  case Opcode::Fence:
    return;
  case Opcode::Copy4:
  case Opcode::Copy16:
    startCopy(site, registers, opcode == Opcode::Copy4 ? 4 : 16);
    return;
  case Opcode::CommitCopies:
    ++current->committedGroups;
    return;
  case Opcode::AwaitCopies:
    std::erase_if(current->copies, [&](const Copy &copy) {
      if (copy.group + registers[0] >= current->committedGroups)
        return false;
      std::memcpy(toPointer(copy.to), toPointer(copy.from), copy.bytes);
      return true;
    });
    return;
  case Opcode::LoadMatrices:
    if (!isShared(registers[0], 16))
      stop("ldmatrix reads outside shared memory");
    access(registers[0], 16, 16, site, /*isWrite=*/false);
    break;
  default:
    break;
  }
  current->opcode = opcode;
  current->site = site;
  current->registers = &registers;
  yield();
}

static void requireSameSite(std::span<const Thread> group) {
  for (const Thread &thread : group)
    if (!thread.fiber != !group[0].fiber ||
        (thread.fiber && thread.site != group[0].site))
      throw std::runtime_error("threads that must meet have diverged");
}

/// Runs until the warp has returned or is at a barrier.
void Block::runWarp(std::span<Thread> warp) {
  std::vector<unsigned> turns = getTurns(kWarpSize, order);
  while (true) {
    std::array<Registers *, kWarpSize> lanes = {};
    for (unsigned lane : turns) {
      current = &warp[lane];
      current->fiber = std::move(current->fiber).resume();
      if (fault)
        throw std::runtime_error(fault);
      lanes[lane] = current->registers;
    }
    if (traffic)
      traffic->addWarp(std::exchange(accesses, {}));
    requireSameSite(warp);
    if (!warp[0].fiber || warp[0].opcode == Opcode::Barrier)
      return;
    executeInWarp(warp[0].opcode, lanes);
  }
}

void Block::runAll() {
  while (threads[0].fiber) {
    for (size_t warp : getTurns(grid.threads / kWarpSize, order))
      runWarp(std::span(threads).subspan(warp * kWarpSize, kWarpSize));
    requireSameSite(threads);
  }
}

void Block::run(EntryFn *entry) {
  static boost::context::pooled_fixedsize_stack stacks(size_t{66} << 10);
  std::memset(getSharedMemory().data(), kPoison, grid.sharedBytes);
  for (unsigned thread = 0; thread < grid.threads; ++thread) {
    threads[thread].index = thread;
    threads[thread].fiber =
        Fiber(std::allocator_arg, stacks, [this, entry](Fiber &&caller) {
          scheduler = std::move(caller);
          entry(grid.parameters.data());
          return std::move(scheduler);
        });
  }
  llvm::SaveAndRestore<Block *> scope(running, this);
  try {
    runAll();
  } catch (...) {
    // Destroying a fiber would unwind a kernel, which has no tables for that.
    static auto *abandoned = new std::vector<std::vector<Thread>>;
    abandoned->push_back(std::move(threads));
    throw;
  }
}

void emulator::execute(uint32_t opcode, uint32_t site, Registers *registers) {
  running->execute(static_cast<Opcode>(opcode), site, *registers);
}

void emulator::access(uintptr_t address, uint32_t bytes, uint32_t alignment,
                      uint32_t site, uint32_t isWrite) {
  running->access(address, bytes, alignment, site, isWrite != 0);
}

void emulator::runGrid(EntryFn *entry, const Grid &grid, Order order,
                       Counts *counts) {
  for (unsigned index : getTurns(grid.blocksX * grid.blocksY, order))
    Block(grid, index, order, counts).run(entry);
}
