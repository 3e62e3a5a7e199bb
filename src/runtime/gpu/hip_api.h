// The part of HIP's runtime that Tenloom calls.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/gpu/shared_library.h"

// clang-format off
#define TENLOOM_HIP_FUNCTIONS(X) \
  X(hipGetErrorName, const char*(int)) \
  X(hipGetErrorString, const char*(int)) \
  X(hipGetDeviceCount, int(int*)) \
  X(hipGetDevice, int(int*)) \
  X(hipSetDevice, int(int)) \
  X(hipDeviceGetAttribute, int(int*, int, int)) \
  X(hipGetDevicePropertiesR0600, int(tenloom::hip::DeviceProperties*, int)) \
  X(hipDeviceSynchronize, int()) \
  X(hipMalloc, int(void**, size_t)) \
  X(hipFree, int(void*)) \
  X(hipMemcpyHtoDAsync, int(void*, const void*, size_t, void*)) \
  X(hipMemcpyDtoHAsync, int(void*, void*, size_t, void*)) \
  X(hipMemcpyDtoDAsync, int(void*, void*, size_t, void*)) \
  X(hipStreamSynchronize, int(void*)) \
  X(hipStreamWaitEvent, int(void*, void*, unsigned)) \
  X(hipStreamGetCaptureInfo_v2, int(void*, int*, uint64_t*, void**, const void**, size_t*)) \
  X(hipThreadExchangeStreamCaptureMode, int(int*)) \
  X(hipUserObjectCreate, int(void**, void*, void*, unsigned, unsigned)) \
  X(hipGraphRetainUserObject, int(void*, void*, unsigned, unsigned)) \
  X(hipEventCreateWithFlags, int(void**, unsigned)) \
  X(hipEventRecord, int(void*, void*)) \
  X(hipEventDestroy, int(void*)) \
  X(hipModuleLoadData, int(void**, const void*)) \
  X(hipModuleUnload, int(void*)) \
  X(hipModuleGetFunction, int(void**, void*, const char*)) \
  X(hipModuleLaunchKernel, int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**))

#define TENLOOM_HIP_CONSTANTS(X) \
  X(kOutOfMemory, hipErrorOutOfMemory, 2) \
  X(kMaxThreads, hipDeviceAttributeMaxThreadsPerBlock, 56) \
  X(kProcessors, hipDeviceAttributeMultiprocessorCount, 63) \
  X(kMaxShared, hipDeviceAttributeMaxSharedMemoryPerBlock, 74) \
  X(kWarpSize, hipDeviceAttributeWarpSize, 87) \
  X(kPropertiesBytes, sizeof(hipDeviceProp_tR0600), 1472) \
  X(kNameOffset, offsetof(hipDeviceProp_tR0600, name), 0) \
  X(kArchitectureOffset, offsetof(hipDeviceProp_tR0600, gcnArchName), 1160) \
  X(kRelaxedCapture, hipStreamCaptureModeRelaxed, 2) \
  X(kDestroysUnordered, hipUserObjectNoDestructorSync, 1) \
  X(kMovesReference, hipGraphUserObjectMove, 1) \
  X(kUntimed, hipEventDisableTiming, 2)
// clang-format on

namespace tenloom::hip {

TENLOOM_HIP_CONSTANTS(TENLOOM_CONSTANT)

/// HIP's `hipDeviceProp_t` as raw bytes. Only two of its strings are needed, which no attribute
/// query gives.
struct alignas(8) DeviceProperties {
  std::array<char, kPropertiesBytes> bytes{};

  const char* name() const { return &bytes[kNameOffset]; }
  /// Such as "gfx90a:sramecc+:xnack-".
  const char* architecture() const { return &bytes[kArchitectureOffset]; }
};

struct Api {
  gpu::SharedLibrary library{"TENLOOM_HIP", {"libamdhip64.so.7", "libamdhip64.so.6"}};
  TENLOOM_HIP_FUNCTIONS(TENLOOM_FUNCTION)
};

}  // namespace tenloom::hip
