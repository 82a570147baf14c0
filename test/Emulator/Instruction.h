//===- Instruction.h - What kernels ask of the emulator -------------------===//

#ifndef TEST_EMULATOR_INSTRUCTION_H
#define TEST_EMULATOR_INSTRUCTION_H

#include <array>
#include <cstdint>

namespace emulator {

inline constexpr int kWarpSize = 32;

enum class Opcode : uint8_t {
  ThreadX,
  BlockX,
  BlockY,
  Fence,
  Copy4,
  Copy16,
  CommitCopies,
  AwaitCopies,
  Barrier,
  // The rest are done by a whole warp at once.
  SyncWarp,
  ShuffleXor,
  LoadMatrices,
  MultiplyUnsignedBySigned,
  MultiplySignedByUnsigned,
};

/// An instruction's operands, and afterward its results.
using Registers = std::array<uint64_t, 10>;

// The calls that `Jit` puts into kernels. A site is a number for each
// instruction.
void execute(uint32_t opcode, uint32_t site, Registers *registers);
void access(uintptr_t address, uint32_t bytes, uint32_t alignment,
            uint32_t site, uint32_t isWrite);

/// Does a whole warp's instruction, as the PTX manual describes it.
void executeInWarp(Opcode opcode,
                   const std::array<Registers *, kWarpSize> &lanes);

} // namespace emulator

#endif // TEST_EMULATOR_INSTRUCTION_H
