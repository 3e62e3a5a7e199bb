#include <array>
#include <memory>

#include "codegen/source/nvrtc_api.h"
#include "codegen/source/source.h"
#include "runtime/text.h"

namespace tenloom::codegen {
namespace {

const nvrtc::Api& rtc() { return gpu::api<nvrtc::Api>(); }

void check(int status) {
  if (status != nvrtc::kSuccess)
    fail(ErrorKind::kRuntime, "NVRTC failed with ", rtc().nvrtcGetErrorString(status));
}

std::string output_of(void* program, int (*get_size)(void*, size_t*), int (*get)(void*, char*)) {
  size_t size = 0;
  check(get_size(program, &size));
  std::string bytes(size, '\0');
  check(get(program, bytes.data()));
  return bytes;
}

std::string text_of(const std::string& bytes) { return bytes.substr(0, bytes.find('\0')); }

}  // namespace

std::string nvrtc_file() { return rtc().library.file(); }

CudaBinary compile_cuda(const std::string& source, const std::string& architecture) {
  void* program = nullptr;
  check(rtc().nvrtcCreateProgram(&program, source.c_str(), "kernels.cu", 0, nullptr, nullptr));
  const std::unique_ptr<void*, int (*)(void**)> owner(&program, rtc().nvrtcDestroyProgram);
  const std::string gpu = "--gpu-architecture=" + architecture;
  const std::array options{gpu.c_str(), "--ptxas-options=--verbose", "--disable-warnings"};
  const int status = rtc().nvrtcCompileProgram(program, options.size(), options.data());
  const std::string log =
      text_of(output_of(program, rtc().nvrtcGetProgramLogSize, rtc().nvrtcGetProgramLog));
  if (status != nvrtc::kSuccess)
    fail(ErrorKind::kRuntime, "NVRTC cannot compile the kernels for ", architecture, ": ", log);
  return {output_of(program, rtc().nvrtcGetCUBINSize, rtc().nvrtcGetCUBIN),
          text_of(output_of(program, rtc().nvrtcGetPTXSize, rtc().nvrtcGetPTX)), log};
}

}  // namespace tenloom::codegen
