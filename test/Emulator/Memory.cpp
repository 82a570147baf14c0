//===- Memory.cpp - Guarded, poisoned memory ------------------------------===//

#include "Memory.h"

#include <array>
#include <cstdlib>
#include <cstring>
#include <map>

using namespace emulator;

/// That of cuMemAlloc. As much again is left unused after each allocation.
static constexpr size_t kAlignment = 256;

/// Sizes by address.
static std::map<uintptr_t, size_t, std::greater<>> &getAllocations() {
  static std::map<uintptr_t, size_t, std::greater<>> allocations;
  return allocations;
}

/// Where the last two accesses fell, which is where the next is likely to.
static constinit std::array<std::pair<uintptr_t, size_t>, 2> recent = {};

uintptr_t emulator::allocateGlobal(size_t bytes) {
  void *memory =
      std::aligned_alloc(kAlignment, (bytes / kAlignment + 2) * kAlignment);
  std::memset(memory, kPoison, bytes);
  return getAllocations()
      .emplace(reinterpret_cast<uintptr_t>(memory), bytes)
      .first->first;
}

bool emulator::freeGlobal(uintptr_t address) {
  if (getAllocations().erase(address) == 0)
    return false;
  recent = {};
  std::free(toPointer(address));
  return true;
}

size_t emulator::getAllocatedBytes() {
  size_t total = 0;
  for (auto [address, bytes] : getAllocations())
    total += bytes;
  return total;
}

bool emulator::isGlobal(uintptr_t address, size_t bytes) {
  auto holds = [&](std::pair<uintptr_t, size_t> allocation) {
    return address - allocation.first < allocation.second &&
           address - allocation.first + bytes <= allocation.second;
  };
  if (holds(recent[0]) || holds(recent[1]))
    return true;
  auto below = getAllocations().lower_bound(address);
  if (below == getAllocations().end())
    return false;
  recent = {*below, recent[0]};
  return holds(*below);
}

std::span<char> emulator::getSharedMemory() {
  alignas(kAlignment) static std::array<char, size_t{227} << 10> memory;
  return memory;
}
