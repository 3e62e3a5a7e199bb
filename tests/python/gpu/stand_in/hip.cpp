// A stand-in for HIP's runtime and hipRTC, over the memory, streams and log of that for CUDA. Its
// first device has wavefronts of 64, and its second of 32.
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <map>

#include "machine.h"

// NOLINTBEGIN(readability-identifier-naming, bugprone-easily-swappable-parameters,
// readability-named-parameter)
extern "C" {
int cuGetErrorString(int, const char** text);
int cuDevicePrimaryCtxRetain(int** context, int device);
int cuCtxPushCurrent_v2(int* context);
int cuCtxPopCurrent_v2(int** context);
int cuCtxSynchronize();
int cuThreadExchangeStreamCaptureMode(int* mode);
int cuStreamGetCaptureInfo_v2(void* stream, int* status, uint64_t* number, void** graph, void*,
                              void*);
int cuUserObjectCreate(std::function<void()>** object, void* data, void (*destroy)(void*), unsigned,
                       unsigned flags);
int cuGraphRetainUserObject(void*, std::function<void()>* object, unsigned, unsigned);
int cuMemAlloc_v2(char** memory, size_t bytes);
int cuMemFree_v2(char* memory);
int cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t bytes, void* stream);
int cuMemcpyDtoHAsync_v2(char* to, const char* from, size_t bytes, void* stream);
int cuMemcpyDtoDAsync_v2(char* to, const char* from, size_t bytes, void* stream);
int cuStreamSynchronize(void* stream);
int cuEventCreate(Event** event, unsigned);
int cuEventRecord(Event*, void* stream);
int cuStreamWaitEvent(void* stream, Event*, unsigned);
int cuEventDestroy_v2(Event* event);
int cuModuleLoadData(void** module, const char* image);
}

namespace {

constexpr int kInvalidDevice = 101;
constexpr int kNoBinaryForGpu = 209;
constexpr int kMostShared = 65536;
constexpr size_t kArchitectureOffset = 1160;

struct AmdDevice {
  const char* architecture;
  const char* isa;
  int wavefront;
};
constexpr std::array<AmdDevice, 2> kDevices{
    {{"gfx90a", "amdgcn-amd-amdhsa--gfx90a", 64}, {"gfx1100", "amdgcn-amd-amdhsa--gfx1100", 32}}};

thread_local int current_device = 0;

/// Calls a function of the stand-in for CUDA in the context of the current device.
template <class Function, class... Arguments>
int on_current_device(Function function, Arguments... arguments) {
  int* context = nullptr;
  cuDevicePrimaryCtxRetain(&context, current_device);
  cuCtxPushCurrent_v2(context);
  const int status = function(arguments...);
  cuCtxPopCurrent_v2(&context);
  return status;
}

/// Its code is the architecture, a colon, and the path of a library.
struct HipProgram {
  std::string source, code;
};

}  // namespace

extern "C" {

const char* hipGetErrorName(int status) {
  return status == kNoBinaryForGpu ? "hipErrorNoBinaryForGpu" : "hipErrorUnknown";
}
const char* hipGetErrorString(int status) {
  const char* text = nullptr;
  cuGetErrorString(status, &text);
  return text;
}
int hipGetDeviceCount(int* count) { return give<int>(count, kDevices.size()); }
int hipGetDevice(int* device) { return give(device, current_device); }
int hipSetDevice(int device) {
  return device == 0 || device == 1 ? give(&current_device, device) : kInvalidDevice;
}
int hipDeviceGetAttribute(int* value, int which, int device) {
  const std::map<int, int> all{
      {56, 1024}, {63, 4}, {74, kMostShared}, {87, kDevices.at(device).wavefront}};
  return give(value, all.at(which));
}
int hipGetDevicePropertiesR0600(char* properties, int device) {
  std::snprintf(properties, 256, "Stand-in");
  return std::snprintf(properties + kArchitectureOffset, 256, "%s:xnack-",
                       kDevices.at(device).architecture) < 0;
}
int hipDeviceSynchronize() { return on_current_device(cuCtxSynchronize); }
int hipMalloc(char** memory, size_t bytes) {
  return on_current_device(cuMemAlloc_v2, memory, bytes);
}
int hipFree(char* memory) { return cuMemFree_v2(memory); }
int hipMemcpyHtoDAsync(char* to, const char* from, size_t bytes, void* stream) {
  return on_current_device(cuMemcpyHtoDAsync_v2, to, from, bytes, stream);
}
int hipMemcpyDtoHAsync(char* to, const char* from, size_t bytes, void* stream) {
  return on_current_device(cuMemcpyDtoHAsync_v2, to, from, bytes, stream);
}
int hipMemcpyDtoDAsync(char* to, const char* from, size_t bytes, void* stream) {
  return on_current_device(cuMemcpyDtoDAsync_v2, to, from, bytes, stream);
}
int hipStreamSynchronize(void* stream) { return on_current_device(cuStreamSynchronize, stream); }
int hipStreamWaitEvent(void* stream, Event* event, unsigned flags) {
  return on_current_device(cuStreamWaitEvent, stream, event, flags);
}
int hipStreamGetCaptureInfo_v2(void* stream, int* status, uint64_t* number, void** graph, void*,
                               void*) {
  return cuStreamGetCaptureInfo_v2(stream, status, number, graph, nullptr, nullptr);
}
int hipThreadExchangeStreamCaptureMode(int* mode) {
  return cuThreadExchangeStreamCaptureMode(mode);
}
int hipUserObjectCreate(std::function<void()>** object, void* data, void (*destroy)(void*),
                        unsigned count, unsigned flags) {
  return cuUserObjectCreate(object, data, destroy, count, flags);
}
int hipGraphRetainUserObject(void* graph, std::function<void()>* object, unsigned count,
                             unsigned flags) {
  return cuGraphRetainUserObject(graph, object, count, flags);
}
int hipEventCreateWithFlags(Event** event, unsigned flags) { return cuEventCreate(event, flags); }
int hipEventRecord(Event* event, void* stream) {
  return on_current_device(cuEventRecord, event, stream);
}
int hipEventDestroy(Event* event) { return cuEventDestroy_v2(event); }
int hipModuleLoadData(void** module, const char* image) {
  const std::string prefix = std::string(kDevices.at(current_device).architecture) + ':';
  if (!std::string_view(image).starts_with(prefix)) return kNoBinaryForGpu;
  return on_current_device(cuModuleLoadData, module, image + prefix.size());
}
int hipModuleUnload(void* module) { return dlclose(module); }
int hipModuleGetFunction(Entry* function, void* module, const char* name) {
  *function = reinterpret_cast<Entry>(dlsym(module, (std::string("run_") + name).c_str()));
  return *function ? 0 : kInvalidValue;
}
int hipModuleLaunchKernel(Entry entry, unsigned x, unsigned y, unsigned z, unsigned wide,
                          unsigned high, unsigned deep, unsigned shared_bytes, void* stream,
                          void** arguments, void**) {
  if (x * y * z == 0 || wide * high * deep > 1024 || uint64_t{x} * wide > UINT32_MAX ||
      shared_bytes > kMostShared)
    return kInvalidValue;
  return on_current_device(run_kernel, entry, Index{x, y, z}, Index{wide, high, deep}, shared_bytes,
                           stream, arguments, kDevices.at(current_device).wavefront);
}

int amd_comgr_get_isa_count(size_t* count) { return give(count, kDevices.size()); }
int amd_comgr_get_isa_name(size_t index, const char** name) {
  return give(name, kDevices.at(index).isa);
}

const char* hiprtcGetErrorString(int) { return "HIPRTC_ERROR"; }
int hiprtcCreateProgram(HipProgram** program, const char* source, const char*, int, void*, void*) {
  return give(program, new HipProgram{source, ""});
}
int hiprtcDestroyProgram(HipProgram** program) { return drop(*program); }
int hiprtcCompileProgram(HipProgram* program, int, const char* const* options) {
  const std::string choice = options[0];
  const std::string library = compile_for_the_host(program->source);
  program->code = choice.substr(choice.find('=') + 1) + ':' + library;
  return library.empty() ? kInvalidValue : 0;
}
int hiprtcGetProgramLogSize(HipProgram*, size_t* size) { return give(size, size_t{0}); }
int hiprtcGetProgramLog(HipProgram*, char*) { return kInvalidValue; }
int hiprtcGetCodeSize(HipProgram* program, size_t* size) {
  return give(size, program->code.size());
}
int hiprtcGetCode(HipProgram* program, char* code) {
  program->code.copy(code, program->code.size());
  return 0;
}
}
// NOLINTEND(readability-identifier-naming, bugprone-easily-swappable-parameters,
// readability-named-parameter)
