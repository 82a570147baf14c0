//===- CPUDevice.cpp - Run steps on this machine's CPU --------------------===//

#include "../Artifact.h"
#include "../Device.h"
#include "Executor.h"
#include "Library.h"
#include "Probes.h"
#include "rptq/Runtime/ControlGroups.h"
#include "rptq/Runtime/Errors.h"

#include <sys/auxv.h>

#include <utility>

using namespace rptq_runtime;
namespace fs = std::filesystem;

static bool hasFeature(std::string_view name) {
#if defined(__x86_64__)
  // The builtin takes only literals. It also asks whether the system saves the
  // registers that the extension needs.
#define RPTQ_HAS(feature) (name == (feature) && __builtin_cpu_supports(feature))
  return name == "x86_64" || RPTQ_HAS("avx2") || RPTQ_HAS("fma") ||
         RPTQ_HAS("bmi") || RPTQ_HAS("bmi2") || RPTQ_HAS("avx512f") ||
         RPTQ_HAS("avx512bw") || RPTQ_HAS("avx512dq") || RPTQ_HAS("avx512vl") ||
         RPTQ_HAS("avx512vnni") || RPTQ_HAS("avxvnni");
#undef RPTQ_HAS
#else
  return name == "aarch64" ||
         (name == "dotprod" && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP));
#endif
}

namespace {
class CPUDevice : public Device {
public:
  CPUDevice(const fs::path &folder, const Manifest &manifest, int threads);

  int64_t addPage() override {
    cache.grow((pages + 1) * manifest.pageBytes);
    return pages++ * manifest.pageBytes;
  }
  void run(const Step &step, float *output) override;
  Limits measureLimits() override {
    return {
        probeArithmetic(executor,
                        library.lookUp<KernelFn>(kArithmeticProbeSymbol)),
        probeMemory(executor, library.lookUp<KernelFn>(kMemoryProbeSymbol))};
  }

private:
  const Manifest &manifest;
  Library library;
  /// By launch and variant.
  std::vector<std::vector<KernelFn *>> kernels;
  Region tables;
  Region weights;
  Region activations;
  /// It may move as it grows, which leaves the pages' offsets valid.
  Region cache;
  int64_t pages = 0;
  Executor executor;

  /// In the order of `Space`.
  using Bases = std::array<const void *, kSpaces>;
  void bind(const Bases &latest);
  void runProfiled(const Step &step);

  // Steps rewrite only what differs, so other threads keep these in cache.
  Bases bases = {};
  std::vector<void *> arguments;
  std::vector<Stage> stages;
  /// The rows and wanted rows that `stages` are for.
  std::pair<int64_t, int64_t> stagedSizes;
};
} // namespace

CPUDevice::CPUDevice(const fs::path &folder, const Manifest &manifest,
                     int threads)
    : manifest(manifest), library(folder / manifest.code.front()),
      activations(manifest.activationBytes),
      executor(threads > 0 ? threads : countUsableCPUs(),
               manifest.launches.size(),
               library.lookUp<int64_t()>(kScratchSizeSymbol)()) {
  for (const Launch &launch : manifest.launches) {
    arguments.resize(arguments.size() + launch.arguments.size());
    kernels.emplace_back();
    for (const Variant &variant : launch.variants)
      kernels.back().push_back(
          library.lookUp<KernelFn>(variant.symbol.c_str()));
  }
  // Read and not mapped: only anonymous memory reliably gets huge pages, and
  // decoding walks every page for each token.
  for (auto [space, region] : {std::pair(Space::Tables, &tables),
                               std::pair(Space::Weights, &weights)}) {
    ConstantReader reader(folder, manifest, space);
    region->grow(reader.size);
    reader.read(std::span(region->data(), reader.size));
  }
}

void CPUDevice::bind(const Bases &latest) {
  if (latest == bases)
    return;
  size_t next = 0;
  for (const Launch &launch : manifest.launches) {
    for (const Argument &argument : launch.arguments) {
      auto space = static_cast<size_t>(argument.space);
      if (latest[space] != bases[space])
        arguments[next] =
            static_cast<char *>(const_cast<void *>(latest[space])) +
            argument.offset;
      ++next;
    }
  }
  bases = latest;
}

void CPUDevice::run(const Step &step, float *output) {
  bind({tables.data(), weights.data(), activations.data(), step.input.data(),
        output, step.positions.data(), step.pageStarts.data(),
        step.pages.data(), cache.data(), step.exact.data()});
  if (std::pair sizes(step.rows, step.wanted);
      std::exchange(stagedSizes, sizes) != sizes) {
    void *const *next = arguments.data();
    stages.clear();
    for (size_t index = 0; index < manifest.launches.size(); ++index) {
      const Launch &launch = manifest.launches[index];
      if (std::optional<Division> work = divide(launch, step))
        stages.push_back({kernels[index][work->variant], next,
                          launch.variants[work->variant].parts, work->rows,
                          work->taskRows, launch.level,
                          std::span(weights.data() + launch.work.streamOffset,
                                    launch.work.streamBytes)});
      next += launch.arguments.size();
    }
  }
  if (profile)
    runProfiled(step);
  else
    executor.run(stages);
}

void CPUDevice::runProfiled(const Step &step) {
  std::vector<Executor::Clock::duration> busy(stages.size());
  executor.run(stages, busy);
  auto next = busy.begin();
  for (const Launch &launch : manifest.launches)
    if (step.getRowsFor(launch) > 0)
      profile->add(launch, step,
                   std::chrono::duration<double>(*next++).count() /
                       executor.threads);
}

std::unique_ptr<Device> rptq_runtime::openCPU(const fs::path &folder,
                                              const Manifest &manifest,
                                              int threads) {
  for (const std::string &feature : manifest.features)
    if (!hasFeature(feature))
      fail("{} was compiled for {}, but this CPU lacks {}; compile it for this "
           "one",
           folder.string(), manifest.target, feature);
  // Past such a limit, the process would be killed without a word.
  if (int64_t left = getMemoryBelowLimits(); manifest.weightBytes > left)
    fail("{} needs {} MB of memory, but this process's control group has {} MB "
         "left",
         folder.string(), manifest.weightBytes / 1000000, left / 1000000);
  return std::make_unique<CPUDevice>(folder, manifest, threads);
}
