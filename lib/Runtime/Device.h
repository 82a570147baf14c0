//===- Device.h - What a compiled model runs on ---------------------------===//

#ifndef RPTQ_LIB_RUNTIME_DEVICE_H
#define RPTQ_LIB_RUNTIME_DEVICE_H

#include "Profile.h"
#include "rptq/Runtime/Engine.h"

#include <filesystem>
#include <memory>
#include <optional>
#include <span>

namespace rptq_runtime {

/// Up to `kMaxStepRows` rows, with the contents of the spaces that describe
/// them.
struct Step {
  int64_t getRowsFor(const Launch &launch) const {
    return launch.needsAllRows ? rows : wanted;
  }

  int64_t rows = 0;
  /// The first rows, whose output is wanted.
  int64_t wanted = 0;
  std::vector<char> input;
  std::vector<int32_t> positions;
  std::vector<int32_t> pageStarts;
  std::vector<int64_t> pages;
  std::vector<int32_t> exact;
};

class Device {
public:
  virtual ~Device() = default;

  /// Makes the cache a page larger, and returns that page's offset.
  virtual int64_t addPage() = 0;
  virtual void run(const Step &step, float *output) = 0;

  virtual Limits measureLimits() { fail("only a CPU can be profiled"); }
  /// If not null, what `run` adds its launches to.
  Profile *profile = nullptr;
};

// The manifest must outlive the device.
std::unique_ptr<Device> openCPU(const std::filesystem::path &folder,
                                const Manifest &manifest, int threads);
std::unique_ptr<Device> openCUDA(const std::filesystem::path &folder,
                                 const Manifest &manifest);

inline int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// How a launch is run in one step.
struct Division {
  size_t variant;
  int64_t rows;
  int64_t taskRows;
};

/// Nothing if the launch has no rows to run on.
inline std::optional<Division> divide(const Launch &launch, const Step &step) {
  int64_t rows = step.getRowsFor(launch);
  if (rows == 0)
    return std::nullopt;
  size_t choice = 0;
  while (launch.variants[choice].mostRows < rows)
    ++choice;
  // Tasks of about equal size, each a whole number of tiles.
  const Variant &variant = launch.variants[choice];
  int64_t share = ceilDiv(rows, ceilDiv(rows, variant.mostTaskRows));
  return Division{choice, rows,
                  ceilDiv(share, variant.tileRows) * variant.tileRows};
}

} // namespace rptq_runtime

#endif // RPTQ_LIB_RUNTIME_DEVICE_H
