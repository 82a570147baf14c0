//===- DriverAPI.h - The part of the CUDA driver API that is used ---------===//
//
// Declared here so that building needs no CUDA. Nothing links to these: the
// runtime looks them up in the driver when a model for a GPU is opened.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_LIB_RUNTIME_CUDA_DRIVERAPI_H
#define RPTQ_LIB_RUNTIME_CUDA_DRIVERAPI_H

#include <cstddef>
#include <cstdint>

// NOLINTBEGIN: the names are the driver's.
using CUresult = int;
using CUdevice = int;
using CUdeviceptr = unsigned long long;
using CUcontext = struct CUctx_st *;
using CUmodule = struct CUmod_st *;
using CUfunction = struct CUfunc_st *;
using CUstream = struct CUstream_st *;
using CUgraph = struct CUgraph_st *;
using CUgraphExec = struct CUgraphExec_st *;

inline constexpr CUresult CUDA_SUCCESS = 0;
inline constexpr CUresult CUDA_ERROR_OUT_OF_MEMORY = 2;
inline constexpr int CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75;
inline constexpr int CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76;
inline constexpr int CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8;
inline constexpr unsigned CU_STREAM_NON_BLOCKING = 1;
inline constexpr int CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1;

#define RPTQ_CUDA_FUNCTIONS(X)                                                 \
  X(cuGetErrorString, CUresult error, const char **text)                       \
  X(cuInit, unsigned flags)                                                    \
  X(cuDeviceGet, CUdevice *device, int ordinal)                                \
  X(cuDeviceGetAttribute, int *value, int attribute, CUdevice device)          \
  X(cuDevicePrimaryCtxRetain, CUcontext *context, CUdevice device)             \
  X(cuDevicePrimaryCtxRelease_v2, CUdevice device)                             \
  X(cuCtxPushCurrent_v2, CUcontext context)                                    \
  X(cuCtxPopCurrent_v2, CUcontext *context)                                    \
  X(cuMemGetInfo_v2, size_t *free, size_t *total)                              \
  X(cuMemAlloc_v2, CUdeviceptr *pointer, size_t bytes)                         \
  X(cuMemFree_v2, CUdeviceptr pointer)                                         \
  X(cuMemcpyHtoDAsync_v2, CUdeviceptr to, const void *from, size_t bytes,      \
    CUstream stream)                                                           \
  X(cuMemcpyDtoHAsync_v2, void *to, CUdeviceptr from, size_t bytes,            \
    CUstream stream)                                                           \
  X(cuStreamCreate, CUstream *stream, unsigned flags)                          \
  X(cuStreamDestroy_v2, CUstream stream)                                       \
  X(cuStreamSynchronize, CUstream stream)                                      \
  X(cuStreamBeginCapture_v2, CUstream stream, int mode)                        \
  X(cuStreamEndCapture, CUstream stream, CUgraph *graph)                       \
  X(cuGraphInstantiateWithFlags, CUgraphExec *executable, CUgraph graph,       \
    unsigned long long flags)                                                  \
  X(cuGraphLaunch, CUgraphExec executable, CUstream stream)                    \
  X(cuGraphDestroy, CUgraph graph)                                             \
  X(cuGraphExecDestroy, CUgraphExec executable)                                \
  X(cuModuleLoad, CUmodule *module, const char *path)                          \
  X(cuModuleLoadData, CUmodule *module, const void *image)                     \
  X(cuModuleUnload, CUmodule module)                                           \
  X(cuModuleGetFunction, CUfunction *function, CUmodule module,                \
    const char *name)                                                          \
  X(cuFuncSetAttribute, CUfunction function, int attribute, int value)         \
  X(cuLaunchKernel, CUfunction function, unsigned gridX, unsigned gridY,       \
    unsigned gridZ, unsigned blockX, unsigned blockY, unsigned blockZ,         \
    unsigned sharedBytes, CUstream stream, void **parameters, void **extra)

#define RPTQ_DECLARE(name, ...) extern "C" CUresult name(__VA_ARGS__);
RPTQ_CUDA_FUNCTIONS(RPTQ_DECLARE)
#undef RPTQ_DECLARE
// NOLINTEND

#endif // RPTQ_LIB_RUNTIME_CUDA_DRIVERAPI_H
