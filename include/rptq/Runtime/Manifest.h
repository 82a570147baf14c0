//===- Manifest.h - Where compiler and runtime meet -----------------------===//
//
// A compiled model is a list of kernel launches. This header defines that list
// and how a kernel is called; a change to either needs a new format version.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_RUNTIME_MANIFEST_H
#define RPTQ_RUNTIME_MANIFEST_H

#include <cstdint>
#include <string>
#include <vector>

namespace rptq_runtime {

inline constexpr const char *kCompiledFormat = "rptq-compiled-model";
inline constexpr int kCompiledVersion = 2;
inline constexpr const char *kTablesFile = "tables.bin";
inline constexpr const char *kWeightsFile = "weights.bin";

/// The most rows in one step. The runtime cuts longer requests.
inline constexpr int64_t kMaxStepRows = 512;
/// Up to here, a step is bound by reading its weights, not by arithmetic.
inline constexpr int64_t kMostDecodeRows = 16;
/// The tokens in one page of the KV cache.
inline constexpr int64_t kPageTokens = 64;
/// Each space is a whole number of these, which is what Linux needs to align a
/// mapping to huge pages.
inline constexpr int64_t kHugePage = int64_t{2} << 20;

/// The runs of memory that a thread reads a matrix as.
inline constexpr int64_t kWeightBanks = 2;

/// Computes one task: one `part` of the columns, for some of the step's rows.
/// Tasks of one launch may run at once, each with its own `scratch`.
using KernelFn = void(void *const *arguments, int64_t firstRow, int64_t endRow,
                      int64_t part, void *scratch);
// A GPU kernel takes each argument as a pointer, and then two `int64_t`: the
// rows of the launch and of a task. A task is a block: x is its part, and y its
// group of rows.

/// An `int64_t()` beside the kernels that says how much scratch they need.
inline constexpr const char *kScratchSizeSymbol = "rptq_scratch_bytes";

/// Beside a CPU's kernels are two that measure the machine. A row of the first
/// is `kProbeMultiplyAdds` by the target's dot instruction, which its one
/// argument, a page of zeros, feeds. A row of the second reads `kProbeBytes` of
/// its argument, as 2 to the power `part` streams.
inline constexpr const char *kArithmeticProbeSymbol = "rptq_probe_arithmetic";
inline constexpr const char *kMemoryProbeSymbol = "rptq_probe_memory";
inline constexpr int64_t kProbeMultiplyAdds = int64_t{3} << 27;
inline constexpr int64_t kProbeBytes = int64_t{8} << 20;
inline constexpr int64_t kProbeParts = 4;

/// The memory that an argument points into.
enum class Space : uint8_t {
  /// Orders, clusters and parts: all that addresses are computed from.
  Tables,
  Weights,
  Activations,
  /// A token, or a row of floats, for each row.
  Input,
  /// A row of floats for each wanted row.
  Output,
  /// An `int32_t` for each row. Where two rows of a sequence are in rising
  /// order, the rows between them are those of the positions between them.
  Positions,
  /// For each row, the `int32_t` index in `Pages` of its sequence's first page.
  PageStarts,
  /// The `int64_t` offset in `Cache` of each page.
  Pages,
  Cache,
  /// An `int32_t` for each wanted row, as `rptq_forward_exact` takes them.
  Exact,
};
inline constexpr size_t kSpaces = static_cast<size_t>(Space::Exact) + 1;

struct Argument {
  Space space = Space::Tables;
  int64_t offset = 0;
};

/// One way to run a kernel.
struct Variant {
  std::string symbol;
  /// The most rows in a launch that this is meant for.
  int64_t mostRows = kMaxStepRows;
  int64_t mostTaskRows = 1;
  /// Tasks run best on a multiple of this many rows.
  int64_t tileRows = 1;
  /// The tasks for each group of rows.
  int64_t parts = 1;
  /// Of a block, on a GPU.
  int64_t threads = 0;
  int64_t sharedBytes = 0;
};

/// What a launch cannot do without, which its time is judged against.
struct Work {
  /// For each row.
  int64_t multiplyAdds = 0;
  int64_t weightBytes = 0;
  /// `kWeightBanks` equal runs of the weights. Its parts read each in turn.
  int64_t streamOffset = 0;
  int64_t streamBytes = 0;
  /// For each key that a row sees, and each token in the cache.
  int64_t keyMultiplyAdds = 0;
  int64_t tokenBytes = 0;
};

struct Launch {
  /// Launches with one label are profiled together.
  std::string label;
  Work work;
  /// By rising `mostRows`.
  std::vector<Variant> variants;
  std::vector<Argument> arguments;
  /// The rows whose results the caller wants come first in a step. A launch
  /// that leads to no key or value runs on those alone.
  bool needsAllRows = true;
  /// Never less than that of the launch before. Launches of one level do not
  /// touch each other's results, and so may run at once.
  int64_t level = 0;
};

/// As `ModelSignature` in the dialect.
struct ModelShape {
  int64_t vocabularySize = 0;
  int64_t inputWidth = 0;
  int64_t outputWidth = 0;
  int64_t contextLength = 0;
  std::vector<int32_t> endTokens;
};

struct Manifest {
  int version = kCompiledVersion;
  ModelShape shape;
  std::string target;
  /// For a CPU: the architecture and extensions that the code needs, by LLVM's
  /// names.
  std::vector<std::string> features;
  /// For a GPU: ten times the least compute capability. 0 for a CPU.
  int64_t capability = 0;
  /// The files of kernels, of which the first that loads is used: a shared
  /// library, or a cubin and its PTX.
  std::vector<std::string> code;
  /// Without weights, a model can only be timed.
  bool hasWeights = true;
  int64_t tableBytes = 0;
  int64_t weightBytes = 0;
  /// Empty in version 1, and with no weights.
  std::string weightChecksum;
  int64_t activationBytes = 0;
  int64_t pageBytes = 0;
  std::vector<Launch> launches;
};

} // namespace rptq_runtime

#endif // RPTQ_RUNTIME_MANIFEST_H
