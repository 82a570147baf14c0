//===- Context.cpp - A GPU, through the CUDA driver -----------------------===//

#include "Context.h"

#include "rptq/Runtime/Errors.h"

#include <dlfcn.h>

using namespace rptq_runtime;

static Driver loadDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library)
    fail("the model is for a GPU, but there is no CUDA driver: {}", dlerror());
  auto bind = [&]<typename Function>(Function *&function, const char *name) {
    function = reinterpret_cast<Function *>(dlsym(library, name));
    if (!function)
      fail("the CUDA driver is too old: it lacks {}", name);
  };
  Driver driver;
#define RPTQ_BIND(name, ...) bind(driver.name, #name);
  RPTQ_CUDA_FUNCTIONS(RPTQ_BIND)
#undef RPTQ_BIND
  if (CUresult result = driver.cuInit(0))
    fail("the model is for a GPU, but the CUDA driver cannot start: {}",
         driver.describe(result));
  return driver;
}

const Driver &Driver::get() {
  static const Driver driver = loadDriver();
  return driver;
}

std::string Driver::describe(CUresult result) const {
  const char *text = nullptr;
  cuGetErrorString(result, &text);
  return text ? text : "error " + std::to_string(result);
}

void rptq_runtime::check(CUresult result, const char *doing) {
  if (result != CUDA_SUCCESS)
    fail("CUDA failed to {}: {}", doing, Driver::get().describe(result));
}

Context::Context() {
  check(driver.cuDeviceGet(&device, 0), "find a GPU");
  check(driver.cuDevicePrimaryCtxRetain(&context, device), "open the GPU");
}

Context::~Context() { driver.cuDevicePrimaryCtxRelease_v2(device); }

// Should this fail, so does the next call, which reports it.
Context::Scope::Scope(const Context &context) {
  context.driver.cuCtxPushCurrent_v2(context.context);
}

Context::Scope::~Scope() {
  CUcontext popped = nullptr;
  Driver::get().cuCtxPopCurrent_v2(&popped);
}

int64_t Context::getCapability() const {
  auto get = [&](int attribute) {
    int value = 0;
    check(driver.cuDeviceGetAttribute(&value, attribute, device),
          "describe the GPU");
    return int64_t{value};
  };
  return 10 * get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

static int64_t getFreeBytes() {
  size_t free = 0;
  size_t total = 0;
  check(Driver::get().cuMemGetInfo_v2(&free, &total), "measure memory");
  return static_cast<int64_t>(free);
}

[[noreturn]] static void failForMemory(int64_t bytes, const char *purpose) {
  fail("too little GPU memory for {}: {} bytes are needed, and {} are free",
       purpose, bytes, getFreeBytes());
}

void Context::requireMemory(int64_t bytes, const char *purpose) const {
  Scope scope(*this);
  if (bytes > getFreeBytes())
    failForMemory(bytes, purpose);
}

Buffer Context::allocate(int64_t bytes, const char *purpose) const {
  Scope scope(*this);
  CUdeviceptr address = 0;
  // The driver refuses to allocate nothing.
  CUresult result = driver.cuMemAlloc_v2(&address, std::max<int64_t>(bytes, 1));
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    failForMemory(bytes, purpose);
  check(result, "allocate memory");
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return own(reinterpret_cast<char *>(address),
             [this, address](char *) { driver.cuMemFree_v2(address); });
}
