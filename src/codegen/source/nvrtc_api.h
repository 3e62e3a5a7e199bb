// The part of NVRTC that Tenloom calls.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/gpu/shared_library.h"

// clang-format off
#define TENLOOM_NVRTC_FUNCTIONS(X) \
  X(nvrtcGetErrorString, const char*(int)) \
  X(nvrtcVersion, int(int*, int*)) \
  X(nvrtcGetNumSupportedArchs, int(int*)) \
  X(nvrtcGetSupportedArchs, int(int*)) \
  X(nvrtcCreateProgram, int(void**, const char*, const char*, int, const char* const*, const char* const*)) \
  X(nvrtcDestroyProgram, int(void**)) \
  X(nvrtcCompileProgram, int(void*, int, const char* const*)) \
  X(nvrtcGetProgramLogSize, int(void*, size_t*)) \
  X(nvrtcGetProgramLog, int(void*, char*)) \
  X(nvrtcGetPTXSize, int(void*, size_t*)) \
  X(nvrtcGetPTX, int(void*, char*)) \
  X(nvrtcGetCUBINSize, int(void*, size_t*)) \
  X(nvrtcGetCUBIN, int(void*, char*))

#define TENLOOM_NVRTC_CONSTANTS(X) \
  X(kSuccess, NVRTC_SUCCESS, 0)
// clang-format on

namespace tenloom::nvrtc {

TENLOOM_NVRTC_CONSTANTS(TENLOOM_CONSTANT)

struct Api {
  gpu::SharedLibrary library;
  TENLOOM_NVRTC_FUNCTIONS(TENLOOM_FUNCTION)
};

}  // namespace tenloom::nvrtc
