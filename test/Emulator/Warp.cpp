//===- Warp.cpp - Instructions of a whole warp ----------------------------===//
//
// Written from the PTX ISA manual ("shfl.sync", "ldmatrix", and "Matrix
// Fragments for mma.m16n8k32"), element by element. Nothing here comes from the
// compiler.
//
//===----------------------------------------------------------------------===//

#include "Instruction.h"

#include <cstring>
#include <stdexcept>

using namespace emulator;
using Lanes = std::array<Registers *, kWarpSize>;

static void requireWholeWarp(const Lanes &lanes) {
  for (const Registers *lane : lanes)
    if (static_cast<uint32_t>((*lane)[0]) != UINT32_MAX)
      throw std::runtime_error("only whole warps are emulated");
}

/// The operands are the member mask, a, b and c.
static void shuffleXor(const Lanes &lanes) {
  requireWholeWarp(lanes);
  for (uint64_t lane = 0; lane < kWarpSize; ++lane) {
    Registers &own = *lanes[lane];
    uint64_t segmentMask = own[3] >> 8 & 31;
    uint64_t maxLane = (lane & segmentMask) | (own[3] & 31 & ~segmentMask);
    uint64_t source = lane ^ (own[2] & 31);
    own[0] = (*lanes[source <= maxLane ? source : lane])[1];
  }
  for (Registers *lane : lanes)
    (*lane)[1] = 1;
}

/// Threads 0 to 7 give the rows of the first 8x8 matrix of 16-bit elements, and
/// so on. Each four consecutive threads receive one row of each matrix.
static void loadMatrices(const Lanes &lanes) {
  std::array<std::array<uint32_t, 4>, kWarpSize> rows = {};
  for (int lane = 0; lane < kWarpSize; ++lane)
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    std::memcpy(rows[lane].data(), reinterpret_cast<void *>((*lanes[lane])[0]),
                16);
  for (int lane = 0; lane < kWarpSize; ++lane)
    for (int matrix = 0; matrix < 4; ++matrix)
      (*lanes[lane])[matrix] = rows[8 * matrix + lane / 4][lane % 4];
}

template <typename Element>
static int16_t widen(uint64_t bits) {
  return static_cast<Element>(bits); // NOLINT(bugprone-signed-char-misuse)
}

/// D = A * B + C. The operands are four registers of A, two of B and four of C.
template <typename ElementA, typename ElementB>
static void multiply(const Lanes &lanes) {
  std::array<std::array<int16_t, 32>, 16> a = {};
  std::array<std::array<int16_t, 32>, 8> transposedB = {};
  for (int lane = 0; lane < kWarpSize; ++lane) {
    int group = lane >> 2;
    int inGroup = lane % 4;
    auto element = [&](int first, int i) {
      return (*lanes[lane])[first + i / 4] >> (8 * (i % 4));
    };
    for (int i = 0; i < 16; ++i) {
      int row = i < 4 || (8 <= i && i < 12) ? group : group + 8;
      a[row][inGroup * 4 + (i & 3) + (i >= 8 ? 16 : 0)] =
          widen<ElementA>(element(0, i));
    }
    for (int i = 0; i < 8; ++i)
      transposedB[group][inGroup * 4 + (i & 3) + (i >= 4 ? 16 : 0)] =
          widen<ElementB>(element(4, i));
  }
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < 4; ++i) {
      int row = (lane >> 2) + (i >= 2 ? 8 : 0);
      int column = lane % 4 * 2 + (i & 1);
      int32_t product = 0;
      for (int k = 0; k < 32; ++k)
        product += a[row][k] * transposedB[column][k];
      (*lanes[lane])[i] =
          static_cast<uint32_t>((*lanes[lane])[6 + i] + product);
    }
  }
}

void emulator::executeInWarp(Opcode opcode, const Lanes &lanes) {
  if (opcode == Opcode::ShuffleXor)
    shuffleXor(lanes);
  else if (opcode == Opcode::LoadMatrices)
    loadMatrices(lanes);
  else if (opcode == Opcode::MultiplyUnsignedBySigned)
    multiply<uint8_t, int8_t>(lanes);
  else if (opcode == Opcode::MultiplySignedByUnsigned)
    multiply<int8_t, uint8_t>(lanes);
  else
    requireWholeWarp(lanes);
}
