#include "runtime/gpu/hiprtc.h"

#include <dlfcn.h>

#include <array>
#include <filesystem>
#include <memory>

#include "runtime/gpu/hiprtc_api.h"
#include "runtime/text.h"

namespace tenloom::gpu {
namespace {

const hiprtc::Api& rtc() { return api<hiprtc::Api>(); }

void check(int status) {
  if (status != hiprtc::kSuccess)
    fail(ErrorKind::kRuntime, "hipRTC failed with ", rtc().hiprtcGetErrorString(status));
}

/// Whether hipRTC's code object manager lists the architecture, since hipRTC crashes on one that it
/// does not. Call this after creating a program, which is when hipRTC loads that manager.
bool is_known(const std::string& architecture) {
  const auto& manager = api<comgr::Api>();
  size_t count = 0;
  if (manager.amd_comgr_get_isa_count(&count) != comgr::kSuccess) return false;
  for (size_t i = 0; i < count; ++i) {
    const char* name = nullptr;
    if (manager.amd_comgr_get_isa_name(i, &name) == comgr::kSuccess &&
        name == "amdgcn-amd-amdhsa--" + architecture)
      return true;
  }
  return false;
}

}  // namespace

HipBinary compile_hip(const std::string& source, const std::string& architecture) {
  void* program = nullptr;
  check(rtc().hiprtcCreateProgram(&program, source.c_str(), "kernels.hip", 0, nullptr, nullptr));
  const std::unique_ptr<void*, int (*)(void**)> owner(&program, rtc().hiprtcDestroyProgram);
  if (!is_known(architecture)) {
    fail(ErrorKind::kRuntime, hiprtc_file(), " cannot compile for ", architecture,
         ": check the name, or install a newer ROCm");
  }
  const auto output = [&](int (*get_size)(void*, size_t*), int (*get)(void*, char*)) {
    size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    if (size > 0) check(get(program, bytes.data()));
    return bytes;
  };
  const std::string choice = "--offload-arch=" + architecture;
  const std::array options{choice.c_str(), "-O3", "-w", "-fno-caret-diagnostics",
                           "-Rpass-analysis=kernel-resource-usage"};
  const int status = rtc().hiprtcCompileProgram(program, options.size(), options.data());
  std::string log = output(rtc().hiprtcGetProgramLogSize, rtc().hiprtcGetProgramLog);
  std::erase(log, '\0');
  if (status != hiprtc::kSuccess)
    fail(ErrorKind::kRuntime, "hipRTC cannot compile the kernels for ", architecture, ": ", log);
  return {output(rtc().hiprtcGetCodeSize, rtc().hiprtcGetCode), log};
}

std::string hiprtc_file() {
  Dl_info loaded{};
  dladdr(reinterpret_cast<const void*>(rtc().hiprtcCompileProgram), &loaded);
  return std::filesystem::weakly_canonical(loaded.dli_fname);
}

}  // namespace tenloom::gpu
