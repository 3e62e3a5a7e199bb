// The part of CUDA's driver that Tenloom calls.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/gpu/shared_library.h"

// clang-format off
#define TENLOOM_CUDA_FUNCTIONS(X) \
  X(cuInit, int(unsigned)) \
  X(cuDriverGetVersion, int(int*)) \
  X(cuGetErrorName, int(int, const char**)) \
  X(cuGetErrorString, int(int, const char**)) \
  X(cuDeviceGetCount, int(int*)) \
  X(cuDeviceGet, int(int*, int)) \
  X(cuDeviceGetName, int(char*, int, int)) \
  X(cuDeviceGetAttribute, int(int*, int, int)) \
  X(cuDevicePrimaryCtxRetain, int(void**, int)) \
  X(cuCtxPushCurrent_v2, int(void*)) \
  X(cuCtxPopCurrent_v2, int(void**)) \
  X(cuCtxSynchronize, int()) \
  X(cuMemAlloc_v2, int(uint64_t*, size_t)) \
  X(cuMemFree_v2, int(uint64_t)) \
  X(cuMemcpyHtoDAsync_v2, int(uint64_t, const void*, size_t, void*)) \
  X(cuMemcpyDtoHAsync_v2, int(void*, uint64_t, size_t, void*)) \
  X(cuMemcpyDtoDAsync_v2, int(uint64_t, uint64_t, size_t, void*)) \
  X(cuStreamSynchronize, int(void*)) \
  X(cuStreamWaitEvent, int(void*, void*, unsigned)) \
  X(cuStreamGetCaptureInfo_v2, int(void*, int*, uint64_t*, void**, const void**, size_t*)) \
  X(cuThreadExchangeStreamCaptureMode, int(int*)) \
  X(cuUserObjectCreate, int(void**, void*, void*, unsigned, unsigned)) \
  X(cuGraphRetainUserObject, int(void*, void*, unsigned, unsigned)) \
  X(cuEventCreate, int(void**, unsigned)) \
  X(cuEventRecord, int(void*, void*)) \
  X(cuEventDestroy_v2, int(void*)) \
  X(cuModuleLoadData, int(void**, const void*)) \
  X(cuModuleUnload, int(void*)) \
  X(cuModuleGetFunction, int(void**, void*, const char*)) \
  X(cuFuncSetAttribute, int(void*, int, int)) \
  X(cuLaunchKernel, int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**))

#define TENLOOM_CUDA_CONSTANTS(X) \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2) \
  X(kMaxThreads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1) \
  X(kMaxShared, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
  X(kMaxDynamicShared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(kWarpSize, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 10) \
  X(kProcessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
  X(kMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(kMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
  X(kDestroysUnordered, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, 1) \
  X(kMovesReference, CU_GRAPH_USER_OBJECT_MOVE, 1) \
  X(kUntimed, CU_EVENT_DISABLE_TIMING, 2)
// clang-format on

namespace tenloom::cuda {

TENLOOM_CUDA_CONSTANTS(TENLOOM_CONSTANT)

struct Api {
  gpu::SharedLibrary library{"TENLOOM_CUDA_DRIVER", {"libcuda.so.1"}};
  TENLOOM_CUDA_FUNCTIONS(TENLOOM_FUNCTION)
};

}  // namespace tenloom::cuda
