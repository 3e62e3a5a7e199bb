// The driver for AMD's devices, through HIP's runtime, which PyTorch uses too.
#include "runtime/gpu/hip_api.h"
#include "runtime/gpu/stream_driver.h"
#include "runtime/text.h"

namespace tenloom::gpu {
namespace {

const hip::Api& amd() { return api<hip::Api>(); }

std::string describe(int status) {
  return concat(amd().hipGetErrorName(status), " (", amd().hipGetErrorString(status), ')');
}

int give_to_graph(void* graph, void* data, void (*destroy)(void*)) {
  void* object = nullptr;
  const int status = amd().hipUserObjectCreate(&object, data, reinterpret_cast<void*>(destroy), 1,
                                               hip::kDestroysUnordered);
  return status != 0 ? status
                     : amd().hipGraphRetainUserObject(graph, object, 1, hip::kMovesReference);
}

StreamApi hip_streams() {
  return {
      .name = "HIP",
      .type = kDLROCM,
      .out_of_memory = hip::kOutOfMemory,
      .relaxed_capture = hip::kRelaxedCapture,
      .max_threads_along_x = UINT32_MAX,
      .describe = describe,
      .allocate = amd().hipMalloc,
      .release = amd().hipFree,
      .upload = amd().hipMemcpyHtoDAsync,
      .download = amd().hipMemcpyDtoHAsync,
      .copy = amd().hipMemcpyDtoDAsync,
      .synchronize_device = amd().hipDeviceSynchronize,
      .synchronize_stream = amd().hipStreamSynchronize,
      .create_event =
          [](void** event) { return amd().hipEventCreateWithFlags(event, hip::kUntimed); },
      .destroy_event = amd().hipEventDestroy,
      .record_event = amd().hipEventRecord,
      .wait_for_event = amd().hipStreamWaitEvent,
      .get_capture = amd().hipStreamGetCaptureInfo_v2,
      .exchange_capture_mode = amd().hipThreadExchangeStreamCaptureMode,
      .give_to_graph = give_to_graph,
      .load_module = amd().hipModuleLoadData,
      .unload_module = amd().hipModuleUnload,
      .find_function = amd().hipModuleGetFunction,
      .allow_shared_bytes = nullptr,
      .launch = amd().hipModuleLaunchKernel,
  };
}

class HipDriver final : public StreamDriver {
 public:
  HipDriver(const StreamApi& streams, int index) : StreamDriver(streams, index) {}

  Properties properties() override {
    const auto attribute = [this](int which) {
      int value = 0;
      api_.check(amd().hipDeviceGetAttribute(&value, which, device_.index), "describe a device");
      return value;
    };
    hip::DeviceProperties all;
    api_.check(amd().hipGetDevicePropertiesR0600(&all, device_.index), "describe a device");
    // The features after the colon are dropped, since code that names none runs with any setting of
    // them.
    const std::string with_features = all.architecture();
    return {all.name(),
            with_features.substr(0, with_features.find(':')),
            attribute(hip::kMaxThreads),
            attribute(hip::kMaxShared),
            attribute(hip::kWarpSize),
            attribute(hip::kProcessors)};
  }

 private:
  int enter() override {
    int previous = 0;
    api_.check(amd().hipGetDevice(&previous), "tell its current device");
    if (previous != device_.index) api_.check(set_device_(device_.index), "use a device");
    return previous;
  }

  void leave(int previous) noexcept override {
    if (previous != device_.index) set_device_(previous);
  }

  int (*set_device_)(int) = amd().hipSetDevice;
};

}  // namespace

std::vector<Driver*> hip_drivers() {
  const StreamApi streams = hip_streams();
  int count = 0;
  streams.check(amd().hipGetDeviceCount(&count), "count its devices");
  std::vector<Driver*> drivers(count);
  for (int i = 0; i < count; ++i) drivers[i] = new HipDriver(streams, i);
  return drivers;
}

}  // namespace tenloom::gpu
