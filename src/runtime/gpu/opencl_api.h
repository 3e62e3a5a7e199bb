// The part of OpenCL 1.2 that Tenloom calls.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/gpu/shared_library.h"

// clang-format off
#define TENLOOM_OPENCL_FUNCTIONS(X) \
  X(clGetPlatformIDs, int(unsigned, void**, unsigned*)) \
  X(clGetDeviceIDs, int(void*, uint64_t, unsigned, void**, unsigned*)) \
  X(clGetDeviceInfo, int(void*, unsigned, size_t, void*, size_t*)) \
  X(clCreateContext, void*(const intptr_t*, unsigned, void* const*, void*, void*, int*)) \
  X(clCreateCommandQueue, void*(void*, void*, uint64_t, int*)) \
  X(clFinish, int(void*)) \
  X(clCreateBuffer, void*(void*, uint64_t, size_t, void*, int*)) \
  X(clReleaseMemObject, int(void*)) \
  X(clEnqueueReadBuffer, int(void*, void*, unsigned, size_t, size_t, void*, unsigned, void* const*, void**)) \
  X(clEnqueueWriteBuffer, int(void*, void*, unsigned, size_t, size_t, const void*, unsigned, void* const*, void**)) \
  X(clEnqueueCopyBuffer, int(void*, void*, void*, size_t, size_t, size_t, unsigned, void* const*, void**)) \
  X(clCreateProgramWithSource, void*(void*, unsigned, const char**, const size_t*, int*)) \
  X(clBuildProgram, int(void*, unsigned, void* const*, const char*, void*, void*)) \
  X(clGetProgramBuildInfo, int(void*, void*, unsigned, size_t, void*, size_t*)) \
  X(clReleaseProgram, int(void*)) \
  X(clCreateKernel, void*(void*, const char*, int*)) \
  X(clReleaseKernel, int(void*)) \
  X(clSetKernelArg, int(void*, unsigned, size_t, const void*)) \
  X(clEnqueueNDRangeKernel, int(void*, void*, unsigned, const size_t*, const size_t*, const size_t*, unsigned, void* const*, void**))

#define TENLOOM_OPENCL_CONSTANTS(X) \
  X(kAllocationFailure, CL_MEM_OBJECT_ALLOCATION_FAILURE, -4) \
  X(kOutOfHostMemory, CL_OUT_OF_HOST_MEMORY, -6) \
  X(kInvalidBufferSize, CL_INVALID_BUFFER_SIZE, -61) \
  X(kCpu, CL_DEVICE_TYPE_CPU, 2) \
  X(kGpu, CL_DEVICE_TYPE_GPU, 4) \
  X(kAccelerator, CL_DEVICE_TYPE_ACCELERATOR, 8) \
  X(kComputeUnits, CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002) \
  X(kMaxGroupSize, CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004) \
  X(kFloatConfig, CL_DEVICE_SINGLE_FP_CONFIG, 0x101B) \
  X(kLocalMemory, CL_DEVICE_LOCAL_MEM_SIZE, 0x1023) \
  X(kName, CL_DEVICE_NAME, 0x102B) \
  X(kVersion, CL_DEVICE_VERSION, 0x102F) \
  X(kRoundsDivision, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128) \
  X(kReadWrite, CL_MEM_READ_WRITE, 1) \
  X(kBuildLog, CL_PROGRAM_BUILD_LOG, 0x1183)
// clang-format on

namespace tenloom::opencl {

TENLOOM_OPENCL_CONSTANTS(TENLOOM_CONSTANT)

struct Api {
  gpu::SharedLibrary library{"TENLOOM_OPENCL", {"libOpenCL.so.1"}};
  TENLOOM_OPENCL_FUNCTIONS(TENLOOM_FUNCTION)
};

}  // namespace tenloom::opencl
