//===- CUDADevice.cpp - Run steps on a GPU --------------------------------===//
//
// A step is one copy to the GPU, its launches, and one copy back. All that
// differs between two steps of the same size is in that first copy, so the
// launches of a small step are captured once and replayed as a graph.
//
//===----------------------------------------------------------------------===//

#include "../Artifact.h"
#include "../Device.h"
#include "Context.h"
#include "Migration.h"
#include "rptq/Runtime/Errors.h"

#include <array>
#include <bit>
#include <map>

using namespace rptq_runtime;
namespace fs = std::filesystem;

/// The driver hands out memory 2 MB at a time, and slowly, so small pages are
/// cut from slabs.
static constexpr int64_t kSlabBytes = int64_t{32} << 20;
static constexpr int64_t kUploadBytes = int64_t{64} << 20;

namespace {
struct GrowingBuffer {
  Buffer memory;
  int64_t bytes = 0;
};

class CUDADevice : public Device {
public:
  CUDADevice(const fs::path &folder, const Manifest &manifest);

  int64_t addPage() override;
  void run(const Step &step, float *output) override;

private:
  CUdeviceptr &base(Space space) { return bases[static_cast<size_t>(space)]; }

  void checkArchitecture(const fs::path &folder) const;
  CUmodule loadModule(const fs::path &folder) const;
  void loadKernels(const fs::path &folder);
  Buffer upload(const fs::path &folder, Space space);
  void reserve(GrowingBuffer &buffer, int64_t bytes);
  void describe(const Step &step);
  void launchAll(const Step &step);
  CUgraphExec getGraph(const Step &step);

  const Manifest &manifest;
  Context context;
  const Driver &driver = context.driver;
  Owned<CUstream> stream;
  Owned<CUmodule> module;
  /// By launch and variant.
  std::vector<std::vector<CUfunction>> kernels;

  Buffer tables;
  Buffer weights;
  Buffer activations;
  /// Offsets of pages count from the first slab, wherever later ones lie.
  std::vector<Buffer> slabs;
  /// Of the last slab.
  int64_t unusedPages = 0;
  GrowingBuffer description;
  GrowingBuffer results;
  std::array<CUdeviceptr, kSpaces> bases = {};

  std::vector<char> staging;
  /// By rows and wanted rows.
  std::map<std::pair<int64_t, int64_t>, Owned<CUgraphExec>> graphs;
};
} // namespace

void CUDADevice::checkArchitecture(const fs::path &folder) const {
  // PTX runs on every later GPU, unless its target ends in "a".
  int64_t actual = context.getCapability();
  if (manifest.target.ends_with('a') ? actual != manifest.capability
                                     : actual < manifest.capability)
    fail("{} was compiled for {}, but this GPU is sm_{}", folder.string(),
         manifest.target, actual);
}

CUmodule CUDADevice::loadModule(const fs::path &folder) const {
  CUmodule loaded = nullptr;
  if (manifest.version == 1) {
    std::string ptx = readRepairedPTX(folder / manifest.code.back());
    check(driver.cuModuleLoadData(&loaded, ptx.c_str()), "load the kernels");
    return loaded;
  }
  // A cubin suits neither a later architecture nor an older driver.
  CUresult result = CUDA_SUCCESS;
  for (const std::string &file : manifest.code) {
    result = driver.cuModuleLoad(&loaded, (folder / file).c_str());
    if (result == CUDA_SUCCESS)
      break;
  }
  check(result, "load the kernels");
  return loaded;
}

void CUDADevice::loadKernels(const fs::path &folder) {
  CUmodule loaded = loadModule(folder);
  module = context.own(loaded, driver.cuModuleUnload);

  for (const Launch &launch : manifest.launches) {
    kernels.emplace_back();
    for (const Variant &variant : launch.variants) {
      CUfunction &kernel = kernels.back().emplace_back();
      check(driver.cuModuleGetFunction(&kernel, loaded, variant.symbol.c_str()),
            "find a kernel");
      check(driver.cuFuncSetAttribute(
                kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                static_cast<int>(variant.sharedBytes)),
            "give a kernel its shared memory");
    }
  }
}

Buffer CUDADevice::upload(const fs::path &folder, Space space) {
  ConstantReader reader(folder, manifest, space);
  Buffer buffer = context.allocate(reader.size, "the model");
  base(space) = getAddress(buffer);
  std::vector<char> piece(std::min(reader.size, kUploadBytes));
  for (int64_t done = 0; done < reader.size; done += kUploadBytes) {
    piece.resize(std::min(reader.size - done, kUploadBytes));
    reader.read(piece);
    check(driver.cuMemcpyHtoDAsync_v2(base(space) + done, piece.data(),
                                      piece.size(), stream.get()),
          "copy the model");
    check(driver.cuStreamSynchronize(stream.get()), "copy the model");
  }
  return buffer;
}

CUDADevice::CUDADevice(const fs::path &folder, const Manifest &manifest)
    : manifest(manifest) {
  checkArchitecture(folder);
  context.requireMemory(manifest.tableBytes + manifest.weightBytes +
                            manifest.activationBytes + manifest.pageBytes,
                        "the model");
  Context::Scope scope(context);
  CUstream created = nullptr;
  check(driver.cuStreamCreate(&created, CU_STREAM_NON_BLOCKING),
        "create a stream");
  stream = context.own(created, driver.cuStreamDestroy_v2);
  loadKernels(folder);
  tables = upload(folder, Space::Tables);
  weights = upload(folder, Space::Weights);
  activations = context.allocate(manifest.activationBytes, "activations");
  base(Space::Activations) = getAddress(activations);
}

int64_t CUDADevice::addPage() {
  if (manifest.pageBytes == 0)
    return 0;
  // Slabs start small, so that the cache grows with use.
  if (unusedPages == 0) {
    int64_t most = std::max<int64_t>(kSlabBytes / manifest.pageBytes, 1);
    int64_t count =
        std::min(int64_t{1} << std::min<size_t>(slabs.size(), 16), most);
    slabs.push_back(
        context.allocate(count * manifest.pageBytes, "the KV cache"));
    base(Space::Cache) = getAddress(slabs.front());
    unusedPages = count;
  }
  return static_cast<int64_t>(getAddress(slabs.back()) - base(Space::Cache)) +
         --unusedPages * manifest.pageBytes;
}

void CUDADevice::reserve(GrowingBuffer &buffer, int64_t bytes) {
  if (bytes <= buffer.bytes)
    return;
  // They hold the old address.
  graphs.clear();
  buffer = {};
  auto rounded = static_cast<int64_t>(std::bit_ceil<uint64_t>(bytes));
  buffer = {context.allocate(rounded, "a step"), rounded};
}

/// Copies the step to the GPU. Where each part lies depends on its rows alone.
void CUDADevice::describe(const Step &step) {
  std::array parts = {
      std::pair(Space::Input, std::as_bytes(std::span(step.input))),
      std::pair(Space::Positions, std::as_bytes(std::span(step.positions))),
      std::pair(Space::PageStarts, std::as_bytes(std::span(step.pageStarts))),
      std::pair(Space::Pages, std::as_bytes(std::span(step.pages)))};
  staging.clear();
  for (auto [space, bytes] : parts) {
    staging.resize(ceilDiv(std::ssize(staging), sizeof(int64_t)) *
                   sizeof(int64_t));
    base(space) = staging.size();
    const auto *first = reinterpret_cast<const char *>(bytes.data());
    staging.insert(staging.end(), first, first + bytes.size());
  }
  reserve(description, std::ssize(staging));
  for (const auto &part : parts)
    base(part.first) += getAddress(description.memory);
  check(driver.cuMemcpyHtoDAsync_v2(getAddress(description.memory),
                                    staging.data(), staging.size(),
                                    stream.get()),
        "copy a step");
}

void CUDADevice::launchAll(const Step &step) {
  std::vector<CUdeviceptr> values;
  std::vector<void *> parameters;
  for (size_t index = 0; index < manifest.launches.size(); ++index) {
    const Launch &launch = manifest.launches[index];
    std::optional<Division> work = divide(launch, step);
    if (!work)
      continue;
    values.clear();
    for (const Argument &argument : launch.arguments)
      values.push_back(base(argument.space) + argument.offset);
    parameters.clear();
    for (CUdeviceptr &value : values)
      parameters.push_back(&value);
    parameters.insert(parameters.end(), {&work->rows, &work->taskRows});

    const Variant &variant = launch.variants[work->variant];
    check(driver.cuLaunchKernel(kernels[index][work->variant], variant.parts,
                                ceilDiv(work->rows, work->taskRows), 1,
                                variant.threads, 1, 1, variant.sharedBytes,
                                stream.get(), parameters.data(), nullptr),
          "launch a kernel");
  }
}

CUgraphExec CUDADevice::getGraph(const Step &step) {
  Owned<CUgraphExec> &known = graphs[{step.rows, step.wanted}];
  if (known)
    return known.get();

  check(driver.cuStreamBeginCapture_v2(stream.get(),
                                       CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
        "start a graph");
  // The capture must end even if a launch is refused.
  std::exception_ptr refusal;
  try {
    launchAll(step);
  } catch (...) {
    refusal = std::current_exception();
  }
  CUgraph captured = nullptr;
  CUresult result = driver.cuStreamEndCapture(stream.get(), &captured);
  Owned<CUgraph> graph = context.own(captured, driver.cuGraphDestroy);
  if (refusal)
    std::rethrow_exception(refusal);
  check(result, "end a graph");

  CUgraphExec executable = nullptr;
  check(driver.cuGraphInstantiateWithFlags(&executable, captured, 0),
        "build a graph");
  known = context.own(executable, driver.cuGraphExecDestroy);
  return executable;
}

void CUDADevice::run(const Step &step, float *output) {
  Context::Scope scope(context);
  int64_t outputBytes =
      step.wanted * manifest.shape.outputWidth * int64_t{sizeof(float)};
  reserve(results, outputBytes);
  base(Space::Output) = getAddress(results.memory);
  describe(step);

  // Larger steps take long enough to hide their launches.
  if (step.rows <= kMostDecodeRows)
    check(driver.cuGraphLaunch(getGraph(step), stream.get()), "run a step");
  else
    launchAll(step);
  if (outputBytes > 0)
    check(driver.cuMemcpyDtoHAsync_v2(output, base(Space::Output), outputBytes,
                                      stream.get()),
          "run a step");
  check(driver.cuStreamSynchronize(stream.get()), "run a step");
}

std::unique_ptr<Device> rptq_runtime::openCUDA(const fs::path &folder,
                                               const Manifest &manifest) {
  return std::make_unique<CUDADevice>(folder, manifest);
}
