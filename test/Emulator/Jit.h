//===- Jit.h - NVVM-level IR as host code ---------------------------------===//

#ifndef TEST_EMULATOR_JIT_H
#define TEST_EMULATOR_JIT_H

#include <cstdint>
#include <memory>
#include <string>

namespace emulator {

/// Runs one thread of a kernel.
using EntryFn = void(const uint64_t *parameters);

/// The LLVM IR that PTX is printed from. Every NVVM intrinsic in it becomes a
/// call of `execute`, and every access of memory is announced to `access`; all
/// else runs as it is. Failures are exceptions.
class Jit {
public:
  explicit Jit(const std::string &path);
  ~Jit();

  struct Signature {
    size_t parameters;
    unsigned mostThreads;
  };
  Signature getSignature(const std::string &kernel) const;
  /// Call it once for each kernel.
  EntryFn *compile(const std::string &kernel);

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace emulator

#endif // TEST_EMULATOR_JIT_H
