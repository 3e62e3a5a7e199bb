// A stand-in for CUDA's driver, with two devices in the host's memory. It refuses what the real one
// would, and logs the work that is given to streams.
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <map>

#include "machine.h"

namespace {

constexpr int kOutOfMemory = 2;
constexpr int kInvalidImage = 200;
constexpr int kInvalidContext = 201;
constexpr int kLaunchFailed = 719;
constexpr int kSpoilsCapture = 900;
constexpr int kRelaxed = 2;
constexpr int kMostShared = 101376;

// NOLINTBEGIN(bugprone-throwing-static-initialization)
std::array<int, 2> contexts{0, 1};
thread_local std::vector<int*> stack;
std::map<const char*, size_t> blocks;
std::string events;
int next_failure = 0;
int starts = 0;
void* captured_stream = nullptr;
uint64_t capture_count = 0;
thread_local int capture_mode = 0;
std::vector<std::function<void()>> graph_objects;
std::string complaint = "it went wrong";
std::map<Entry, unsigned> shared_allowed;
// NOLINTEND(bugprone-throwing-static-initialization)

int copy(const char* action, char* to, const char* from, size_t bytes, void* stream,
         bool is_valid) {
  if (!is_valid) return kInvalidValue;
  std::memcpy(to, from, bytes);
  return note(action, stream);
}

bool spoils_capture() { return captured_stream && capture_mode != kRelaxed; }

/// The runtime's own kernel, which it has only as PTX.
template <size_t unit>
void copy_strided(const Thread* thread, void** arguments) {
  const auto number = [&](size_t n) { return *static_cast<int64_t*>(arguments[n]); };
  const char* from = *static_cast<char**>(arguments[0]) + number(1);
  char* to = *static_cast<char**>(arguments[2]) + number(3);
  int64_t rest = int64_t{256} * thread->block.x + thread->thread.x;
  if (rest >= number(4)) return;
  for (size_t axis = 5; rest > 0; rest /= number(axis), axis += 3) {
    from += rest % number(axis) * number(axis + 1);
    to += rest % number(axis) * number(axis + 2);
  }
  for (const char* place : {from, static_cast<const char*>(to)})
    require(is_allocated(place, unit) && reinterpret_cast<uintptr_t>(place) % unit == 0,
            "a copy went astray");
  std::memcpy(to, from, unit);
}

}  // namespace

int note(const std::string& action, const void* stream) {
  if (stack.empty()) return kInvalidContext;
  events += action + ' ' + std::to_string(*stack.back()) + ' ' +
            std::to_string(reinterpret_cast<uintptr_t>(stream)) + '\n';
  return std::exchange(next_failure, 0);
}

bool is_allocated(const char* start, size_t bytes) {
  auto block = blocks.upper_bound(start);
  return block-- != blocks.begin() && start + bytes <= block->first + block->second;
}

int run_kernel(Entry entry, Index grid, Index threads, size_t shared_bytes, void* stream,
               void** arguments, unsigned warp_size) {
  const std::string broken = run_grid(entry, grid, threads, shared_bytes, arguments, warp_size);
  if (broken.empty()) return note("launch", stream);
  complaint = broken;
  return kLaunchFailed;
}

bool has_context() { return !stack.empty(); }

// NOLINTBEGIN(readability-identifier-naming, bugprone-easily-swappable-parameters,
// readability-named-parameter)
extern "C" {

const char* take_events() {
  static std::string taken;
  return (taken = std::exchange(events, {})).c_str();
}
void fail_next(int status) { next_failure = status; }
size_t context_depth() { return stack.size(); }
size_t block_count() { return blocks.size(); }

int start_count() { return starts; }
void capture_stream(void* stream) {
  captured_stream = stream;
  ++capture_count;
}
void destroy_graph() {
  for (const auto& destroy : std::exchange(graph_objects, {})) destroy();
}

int cuInit(unsigned flags) { return flags == 0 ? give(&starts, starts + 1) : kInvalidValue; }
int cuDriverGetVersion(int* version) { return give(version, 12040); }
int cuGetErrorName(int status, const char** name) {
  return give(name, status == kLaunchFailed ? "CUDA_ERROR_LAUNCH_FAILED" : "CUDA_ERROR_OTHER");
}
int cuGetErrorString(int, const char** text) { return give(text, complaint.c_str()); }
int cuDeviceGetCount(int* count) { return give(count, 2); }
int cuDeviceGet(int* device, int index) { return give(device, index); }
int cuDeviceGetName(char* name, int size, int) { return std::snprintf(name, size, "Stand-in") < 0; }
int cuDeviceGetAttribute(int* value, int which, int) {
  return give(
      value,
      std::map<int, int>{{1, 1024}, {97, kMostShared}, {10, 32}, {16, 4}, {75, 8}, {76, 6}}.at(
          which));
}
int cuDevicePrimaryCtxRetain(int** context, int device) {
  return give(context, &contexts.at(device));
}
int cuCtxPushCurrent_v2(int* context) {
  stack.push_back(context);
  return 0;
}
int cuCtxPopCurrent_v2(int** context) {
  *context = stack.back();
  stack.pop_back();
  return 0;
}
int cuCtxSynchronize() { return captured_stream ? kSpoilsCapture : note("synchronize", nullptr); }
int cuThreadExchangeStreamCaptureMode(int* mode) {
  return give(mode, std::exchange(capture_mode, *mode));
}
int cuStreamGetCaptureInfo_v2(void* stream, int* status, uint64_t* number, void** graph, void*,
                              void*) {
  *number = capture_count;
  *graph = &graph_objects;
  return give(status, stream && stream == captured_stream ? 1 : 0);
}
int cuUserObjectCreate(std::function<void()>** object, void* data, void (*destroy)(void*), unsigned,
                       unsigned flags) {
  return flags != 1 ? kInvalidValue
                    : give(object, new std::function<void()>([=] { destroy(data); }));
}
int cuGraphRetainUserObject(void*, std::function<void()>* object, unsigned, unsigned) {
  graph_objects.push_back(*object);
  return drop(object);
}
int cuMemAlloc_v2(char** memory, size_t bytes) {
  if (stack.empty() || bytes == 0) return kInvalidValue;
  if (spoils_capture()) return kSpoilsCapture;
  if (bytes > size_t{1} << 32) return kOutOfMemory;
  blocks[*memory = static_cast<char*>(std::aligned_alloc(256, (bytes + 255) / 256 * 256))] = bytes;
  std::memset(*memory, 0xff, bytes);
  return 0;
}
int cuMemFree_v2(char* memory) {
  if (spoils_capture() || blocks.erase(memory) == 0) std::abort();
  std::free(memory);
  return 0;
}
int cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t bytes, void* stream) {
  return copy("upload", to, from, bytes, stream, is_allocated(to, bytes));
}
int cuMemcpyDtoHAsync_v2(char* to, const char* from, size_t bytes, void* stream) {
  return copy("download", to, from, bytes, stream, is_allocated(from, bytes));
}
int cuMemcpyDtoDAsync_v2(char* to, const char* from, size_t bytes, void* stream) {
  return copy("copy", to, from, bytes, stream,
              is_allocated(to, bytes) && is_allocated(from, bytes));
}
int cuStreamSynchronize(void* stream) {
  return stream && stream == captured_stream ? kSpoilsCapture : note("finish", stream);
}
int cuEventCreate(Event** event, unsigned) { return give(event, new Event()); }
int cuEventRecord(Event*, void* stream) { return note("record", stream); }
int cuStreamWaitEvent(void* stream, Event*, unsigned) {
  return captured_stream ? kSpoilsCapture : note("wait", stream);
}
int cuEventDestroy_v2(Event* event) { return drop(event); }
int cuModuleLoadData(void** module, const char* image) {
  const bool is_ptx = std::string_view(image).starts_with(".version");
  *module =
      stack.empty() || spoils_capture() ? nullptr : dlopen(is_ptx ? nullptr : image, RTLD_NOW);
  return *module ? 0 : kInvalidImage;
}
int cuModuleUnload(void* module) { return dlclose(module); }
int cuModuleGetFunction(Entry* function, void* module, const char* name) {
  const std::map<std::string, Entry> own{{"copy_strided_1", copy_strided<1>},
                                         {"copy_strided_2", copy_strided<2>},
                                         {"copy_strided_4", copy_strided<4>},
                                         {"copy_strided_8", copy_strided<8>}};
  if (own.contains(name)) return give(function, own.at(name));
  return give(function,
              reinterpret_cast<Entry>(dlsym(module, (std::string("run_") + name).c_str())));
}
int cuFuncSetAttribute(Entry entry, int which, int value) {
  return which != 8 || value > kMostShared ? kInvalidValue
                                           : give<unsigned>(&shared_allowed[entry], value);
}
int cuLaunchKernel(Entry entry, unsigned x, unsigned y, unsigned z, unsigned wide, unsigned high,
                   unsigned deep, unsigned shared_bytes, void* stream, void** arguments, void**) {
  if (x * y * z == 0 || wide * high * deep > 1024 ||
      shared_bytes > std::max(shared_allowed[entry], 49152U))
    return kInvalidValue;
  return run_kernel(entry, {x, y, z}, {wide, high, deep}, shared_bytes, stream, arguments, kWarp);
}
}
// NOLINTEND(readability-identifier-naming, bugprone-easily-swappable-parameters,
// readability-named-parameter)
