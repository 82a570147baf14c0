//===- Driver.cpp - A CUDA driver with no GPU -----------------------------===//
//
// The runtime loads this in place of the real driver, so its launches, graphs
// and copies are tested along with the kernels. For the code of a folder OUT it
// runs OUT.ll, which `rptq-compile --emit llvm` writes. The environment says
// what kind of GPU it is:
//
//   RPTQ_EMULATOR_CAPABILITY   ten times the compute capability (90)
//   RPTQ_EMULATOR_MEMORY       in bytes (8 GiB)
//   RPTQ_EMULATOR_ORDER        forward, backward or random (the default)
//
// PTX that is loaded from memory is saved as $RPTQ_EMULATOR_OUT.ptx, and the
// .ll of that name runs in its place.
//
//===----------------------------------------------------------------------===//

#include "Block.h"
#include "Instruction.h"
#include "Memory.h"
#include "Runtime/CUDA/DriverAPI.h"

#include <nlohmann/json.hpp>

#include <cstring>
#include <fstream>
#include <mutex>

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
struct CUfunc_st {
  std::shared_ptr<Jit> jit;
  std::string name;
  Jit::Signature signature;
  unsigned mostSharedBytes = 48 << 10;
  EntryFn *entry = nullptr;
};
struct CUmod_st {
  std::shared_ptr<Jit> jit;
  std::map<std::string, CUfunc_st> functions;
};
struct CUgraph_st {
  std::vector<std::pair<CUfunction, Grid>> launches;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  std::unique_ptr<CUgraph_st> capture;
};

namespace emulator {
// NOLINTNEXTLINE
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Counts, blocks, readBytes, wideBytes,
                                   wideSectorBytes, sharedPasses, bankConflicts)
} // namespace emulator

namespace {
struct Report {
  std::map<std::string, int64_t> calls;
  std::map<std::string, Counts> kernels;
};
} // namespace

static constexpr CUresult kFailure = 999;
static thread_local std::string lastMessage;
static thread_local int contextDepth = 0;
static std::optional<Report> report;

static int64_t getSetting(const char *name, int64_t fallback) {
  const char *text = std::getenv(name);
  return text ? std::stoll(text) : fallback;
}
static int64_t getCapability() {
  return getSetting("RPTQ_EMULATOR_CAPABILITY", 90);
}
static size_t getFreeBytes() {
  size_t total = getSetting("RPTQ_EMULATOR_MEMORY", int64_t{8} << 30);
  return total - std::min(total, getAllocatedBytes());
}

static Order getOrder() {
  const char *text = std::getenv("RPTQ_EMULATOR_ORDER");
  std::string_view name = text ? text : "";
  return name == "forward"    ? Order::Forward
         : name == "backward" ? Order::Backward
                              : Order::Random;
}

static void require(bool holds, const char *otherwise) {
  if (!holds)
    throw std::runtime_error(otherwise);
}

/// Runs a call that needs a current context.
static CUresult call(const char *name, const std::function<void()> &body) {
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  try {
    require(contextDepth > 0, "no context is current");
    if (report)
      ++report->calls[name];
    body();
    return CUDA_SUCCESS;
  } catch (const std::exception &error) {
    lastMessage = error.what();
    return kFailure;
  }
}

static void run(CUfunction function, const Grid &grid) {
  if (!function->entry)
    function->entry = function->jit->compile(function->name);
  try {
    runGrid(function->entry, grid, getOrder(),
            report ? &report->kernels[function->name] : nullptr);
  } catch (const std::runtime_error &error) {
    throw std::runtime_error(function->name + ": " + error.what());
  }
}

static void copy(void *to, const void *from, CUdeviceptr device, size_t bytes,
                 CUstream stream) {
  require(!stream->capture, "a copy during capture");
  require(isGlobal(device, bytes), "a copy is out of bounds");
  std::memcpy(to, from, bytes);
}

/// Starts to count calls and traffic.
extern "C" void rptqEmulatorStartReport() { report.emplace(); }

/// Stops, and returns the counts as JSON.
extern "C" const char *rptqEmulatorEndReport() {
  static std::string text;
  text = nlohmann::json{{"calls", report->calls}, {"kernels", report->kernels}}
             .dump();
  report.reset();
  return text.c_str();
}

CUresult cuGetErrorString(CUresult, const char **text) {
  *text = lastMessage.c_str();
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
  lastMessage = "no CUDA-capable device is detected";
  return getCapability() == 0 ? kFailure : CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice) {
  bool isMajor = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
  *value =
      static_cast<int>(isMajor ? getCapability() / 10 : getCapability() % 10);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *, CUdevice) {
  return CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice) { return CUDA_SUCCESS; }

CUresult cuCtxPushCurrent_v2(CUcontext) {
  ++contextDepth;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *) {
  --contextDepth;
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *free, size_t *total) {
  return call(__func__, [&] {
    *free = getFreeBytes();
    *total = *free + getAllocatedBytes();
  });
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes) {
  CUresult result = call(__func__, [&] {
    require(bytes > 0, "an allocation of nothing");
    *pointer = bytes <= getFreeBytes() ? allocateGlobal(bytes) : 0;
  });
  return result == CUDA_SUCCESS && *pointer == 0 ? CUDA_ERROR_OUT_OF_MEMORY
                                                 : result;
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
  return call(__func__,
              [&] { require(freeGlobal(pointer), "not an allocation"); });
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes,
                              CUstream stream) {
  return call(__func__, [&] { copy(toPointer(to), from, to, bytes, stream); });
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes,
                              CUstream stream) {
  return call(__func__,
              [&] { copy(to, toPointer(from), from, bytes, stream); });
}

CUresult cuStreamCreate(CUstream *stream, unsigned) {
  return call(__func__, [&] { *stream = new CUstream_st; });
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  return call(__func__, [&] { delete stream; });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return call(__func__,
              [&] { require(!stream->capture, "a wait during capture"); });
}

CUresult cuStreamBeginCapture_v2(CUstream stream, int) {
  return call(__func__, [&] {
    require(!stream->capture, "already capturing");
    stream->capture = std::make_unique<CUgraph_st>();
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  return call(__func__, [&] {
    *graph = stream->capture.release();
    require(*graph != nullptr, "not capturing");
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long) {
  return call(__func__, [&] { *executable = new CUgraphExec_st{*graph}; });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream) {
  return call(__func__, [&] {
    for (const auto &[function, grid] : executable->launches)
      run(function, grid);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return call(__func__, [&] { delete graph; });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return call(__func__, [&] { delete executable; });
}

CUresult cuModuleLoad(CUmodule *module, const char *path) {
  return call(__func__, [&] {
    std::filesystem::path file = path;
    require(std::filesystem::exists(file), "file not found");
    std::filesystem::path folder =
        std::filesystem::canonical(file.parent_path());
    // A cubin runs only on its own generation.
    int64_t built =
        nlohmann::json::parse(std::ifstream(folder / "manifest.json"))
            .at("capability");
    require(file.extension() == ".ptx" || built / 10 == getCapability() / 10,
            "no kernel image is available");
    *module = new CUmod_st{std::make_shared<Jit>(folder.string() + ".ll"), {}};
  });
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  return call(__func__, [&] {
    const char *out = std::getenv("RPTQ_EMULATOR_OUT");
    require(out != nullptr, "RPTQ_EMULATOR_OUT is not set");
    std::string stem = out;
    std::ofstream(stem + ".ptx") << static_cast<const char *>(image);
    *module = new CUmod_st{std::make_shared<Jit>(stem + ".ll"), {}};
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return call(__func__, [&] { delete module; });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  return call(__func__, [&] {
    CUfunc_st found = {module->jit, name, module->jit->getSignature(name)};
    *function = &module->functions.try_emplace(name, found).first->second;
  });
}

CUresult cuFuncSetAttribute(CUfunction function, int attribute, int value) {
  return call(__func__, [&] {
    int kilobytes = getCapability() == 80   ? 163
                    : getCapability() == 90 ? 227
                                            : 99;
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
                value <= kilobytes << 10,
            "invalid argument");
    function->mostSharedBytes = value;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY,
                        unsigned gridZ, unsigned blockX, unsigned blockY,
                        unsigned blockZ, unsigned sharedBytes, CUstream stream,
                        void **parameters, void **) {
  return call(__func__, [&] {
    require(gridX > 0 && gridY > 0 && gridY <= 65535 && gridZ == 1 &&
                blockX > 0 && blockX % kWarpSize == 0 &&
                blockX <= function->signature.mostThreads && blockY == 1 &&
                blockZ == 1 && sharedBytes <= function->mostSharedBytes,
            "invalid launch");
    Grid grid = {gridX, gridY, blockX, sharedBytes, {}};
    for (void *parameter :
         std::span(parameters, function->signature.parameters))
      grid.parameters.push_back(*static_cast<uint64_t *>(parameter));
    if (stream->capture)
      stream->capture->launches.emplace_back(function, grid);
    else
      run(function, grid);
  });
}
// NOLINTEND(readability-identifier-naming)
