#include "codegen/source/nvrtc.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>

#include "codegen/source/nvrtc_api.h"
#include "runtime/gpu/driver.h"
#include "runtime/text.h"

namespace tenloom::codegen {
namespace {

constexpr std::array kFiles{"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"};

struct Nvrtc {
  explicit Nvrtc(const char* file) : api{{"TENLOOM_NVRTC", {file}}} {
    int count = 0;
    check(api.nvrtcVersion(&major, &minor));
    check(api.nvrtcGetNumSupportedArchs(&count));
    capabilities.resize(count);
    check(api.nvrtcGetSupportedArchs(capabilities.data()));
  }

  /// The NVRTC in this file, which is opened only once. Null if the file is not installed.
  static const Nvrtc* of(const char* file) {
    static std::mutex lock;
    static auto* const opened = new std::map<std::string, Nvrtc>();
    const std::scoped_lock locked(lock);
    try {
      return &opened->try_emplace(file, file).first->second;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kFileNotFound || std::getenv("TENLOOM_NVRTC")) throw;
      return nullptr;
    }
  }

  void check(int status) const {
    if (status != nvrtc::kSuccess)
      fail(ErrorKind::kRuntime, "NVRTC failed with ", api.nvrtcGetErrorString(status));
  }

  std::string name() const { return concat("NVRTC ", major, '.', minor); }

  /// The highest compute capability that it supports and that is at most `wanted`, or zero.
  int capability_for(int wanted) const {
    const auto after = std::ranges::upper_bound(capabilities, wanted);
    return after == capabilities.begin() ? 0 : *std::prev(after);
  }

  nvrtc::Api api;
  int major = 0;
  int minor = 0;
  std::vector<int> capabilities;  // In rising order.
};

[[noreturn]] void refuse_absent() {
  fail(ErrorKind::kFileNotFound, kFiles[0],
       " was not found: install it, or set TENLOOM_NVRTC to its file");
}

/// The newest NVRTC whose code the GPU can run and its driver can load.
const Nvrtc& nvrtc_for(const ir::Gpu& gpu) {
  const int driver = gpu::started_cuda_version() / 1000;
  std::string reason;
  for (const char* file : kFiles) {
    const Nvrtc* found = Nvrtc::of(file);
    if (!found) continue;
    if (driver > 0 && found->major > driver) {
      reason = concat(found->name(), " is too new for this driver, which has CUDA ", driver);
    } else if (found->capability_for(gpu.capability()) == 0) {
      reason = concat(found->name(), " cannot compile for ", gpu.architecture,
                      ", as it starts at sm_", found->capabilities.at(0));
    } else if (gpu.architecture.ends_with('a') && found->major < 12) {
      reason = concat(found->name(), " cannot compile for ", gpu.architecture);
    } else {
      return *found;
    }
  }
  if (reason.empty()) refuse_absent();
  fail(ErrorKind::kRuntime, reason,
       ": install another, such as the package nvidia-cuda-nvrtc-cu12");
}

}  // namespace

std::string nvrtc_file() {
  for (const char* file : kFiles) {
    if (const Nvrtc* found = Nvrtc::of(file)) return found->api.library.file();
  }
  refuse_absent();
}

std::string nvrtc_name(const ir::Gpu& gpu) { return nvrtc_for(gpu).name(); }

CudaBinary compile_cuda(const std::string& source, const ir::Gpu& gpu) {
  const Nvrtc& compiler = nvrtc_for(gpu);
  const nvrtc::Api& rtc = compiler.api;
  // For a GPU that is newer than NVRTC there is only PTX, which the driver compiles.
  const int capability = compiler.capability_for(gpu.capability());
  const bool has_cubin = capability == gpu.capability();
  const std::string architecture = has_cubin ? gpu.architecture : concat("compute_", capability);

  void* program = nullptr;
  compiler.check(
      rtc.nvrtcCreateProgram(&program, source.c_str(), "kernels.cu", 0, nullptr, nullptr));
  const std::unique_ptr<void*, int (*)(void**)> owner(&program, rtc.nvrtcDestroyProgram);
  const auto output = [&](int (*get_size)(void*, size_t*), int (*get)(void*, char*)) {
    size_t size = 0;
    compiler.check(get_size(program, &size));
    std::string bytes(size, '\0');
    compiler.check(get(program, bytes.data()));
    return bytes;
  };
  const auto text_of = [](const std::string& bytes) { return bytes.substr(0, bytes.find('\0')); };
  const std::string choice = "--gpu-architecture=" + architecture;
  const std::array options{choice.c_str(), "--ptxas-options=--verbose", "--disable-warnings"};
  const int status = rtc.nvrtcCompileProgram(program, options.size(), options.data());
  const std::string log = text_of(output(rtc.nvrtcGetProgramLogSize, rtc.nvrtcGetProgramLog));
  if (status != nvrtc::kSuccess)
    fail(ErrorKind::kRuntime, "NVRTC cannot compile the kernels for ", gpu.architecture, ": ", log);
  return {has_cubin ? output(rtc.nvrtcGetCUBINSize, rtc.nvrtcGetCUBIN) : "",
          text_of(output(rtc.nvrtcGetPTXSize, rtc.nvrtcGetPTX)), log};
}

}  // namespace tenloom::codegen
