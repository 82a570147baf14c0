//===- Traffic.cpp - Count what a kernel asks of memory -------------------===//

#include "Traffic.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

using namespace emulator;

static constexpr int64_t kSectorBytes = 32;
static constexpr int kBanks = 32;
static constexpr uint32_t kBankBytes = 4;

void TrafficCounter::addGlobal(std::span<const Access> instruction) {
  if (instruction.front().isWrite)
    return;
  std::set<uintptr_t> addresses;
  std::set<uintptr_t> sectors;
  for (const Access &access : instruction) {
    addresses.insert(access.address);
    sectors.insert(access.address / kSectorBytes);
  }
  for (uintptr_t sector : sectors)
    counts.readBytes += sectorsRead.insert(sector).second ? kSectorBytes : 0;
  if (instruction.front().bytes == 16) {
    counts.wideBytes += 16 * std::ssize(addresses);
    counts.wideSectorBytes += kSectorBytes * std::ssize(sectors);
  }
}

void TrafficCounter::addShared(std::span<const Access> instruction) {
  // Wider accesses are served by halves or quarters of a warp.
  uint32_t words = std::max(instruction.front().bytes / kBankBytes, 1U);
  std::map<uint32_t, std::array<std::set<uintptr_t>, kBanks>> phases;
  for (const Access &access : instruction) {
    for (uint32_t index = 0; index < words; ++index) {
      uintptr_t word = access.address / kBankBytes + index;
      phases[access.lane * words / kBanks][word % kBanks].insert(word);
    }
  }
  for (const auto &[phase, banks] : phases) {
    int64_t passes = std::ssize(
        *std::ranges::max_element(banks, {}, &std::set<uintptr_t>::size));
    counts.sharedPasses += passes;
    counts.bankConflicts += passes - 1;
  }
}

void TrafficCounter::addWarp(std::span<const Access> accesses) {
  std::map<std::tuple<uint32_t, bool, int>, int> visits;
  std::map<std::tuple<uint32_t, bool, int>, std::vector<Access>> instructions;
  for (const Access &access : accesses) {
    int visit = visits[{access.site, access.isShared, access.lane}]++;
    instructions[{access.site, access.isShared, visit}].push_back(access);
  }
  for (const auto &[key, instruction] : instructions) {
    if (instruction.front().isShared)
      addShared(instruction);
    else
      addGlobal(instruction);
  }
}
