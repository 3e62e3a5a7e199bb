// The part of hipRTC that Tenloom calls, and of the code object manager that it compiles with.
#pragma once

#include <cstddef>

#include "runtime/gpu/shared_library.h"

// clang-format off
#define TENLOOM_HIPRTC_FUNCTIONS(X) \
  X(hiprtcGetErrorString, const char*(int)) \
  X(hiprtcCreateProgram, int(void**, const char*, const char*, int, const char* const*, const char* const*)) \
  X(hiprtcDestroyProgram, int(void**)) \
  X(hiprtcCompileProgram, int(void*, int, const char* const*)) \
  X(hiprtcGetProgramLogSize, int(void*, size_t*)) \
  X(hiprtcGetProgramLog, int(void*, char*)) \
  X(hiprtcGetCodeSize, int(void*, size_t*)) \
  X(hiprtcGetCode, int(void*, char*))

#define TENLOOM_HIPRTC_CONSTANTS(X) \
  X(kSuccess, HIPRTC_SUCCESS, 0)

#define TENLOOM_COMGR_FUNCTIONS(X) \
  X(amd_comgr_get_isa_count, int(size_t*)) \
  X(amd_comgr_get_isa_name, int(size_t, const char**))

#define TENLOOM_COMGR_CONSTANTS(X) \
  X(kSuccess, AMD_COMGR_STATUS_SUCCESS, 0)
// clang-format on

namespace tenloom::hiprtc {

TENLOOM_HIPRTC_CONSTANTS(TENLOOM_CONSTANT)

struct Api {
  gpu::SharedLibrary library{"TENLOOM_HIPRTC", {"libhiprtc.so.7", "libhiprtc.so.6"}};
  TENLOOM_HIPRTC_FUNCTIONS(TENLOOM_FUNCTION)
};

}  // namespace tenloom::hiprtc

namespace tenloom::comgr {

TENLOOM_COMGR_CONSTANTS(TENLOOM_CONSTANT)

struct Api {
  gpu::SharedLibrary library{"TENLOOM_COMGR", {"libamd_comgr.so.3", "libamd_comgr.so.2"}};
  TENLOOM_COMGR_FUNCTIONS(TENLOOM_FUNCTION)
};

}  // namespace tenloom::comgr
