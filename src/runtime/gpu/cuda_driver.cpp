// The driver for CUDA devices. It works in their primary contexts, which PyTorch and JAX use too.
#include <atomic>
#include <mutex>

#include "runtime/gpu/cuda_api.h"
#include "runtime/gpu/stream_driver.h"
#include "runtime/text.h"

namespace tenloom::gpu {
namespace {

const cuda::Api& cu() { return api<cuda::Api>(); }

/// CUDA's driver takes a device's addresses as integers.
uint64_t as_number(void* address) { return reinterpret_cast<uint64_t>(address); }

std::string describe(int status) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  cu().cuGetErrorName(status, &name);
  cu().cuGetErrorString(status, &meaning);
  return concat(name ? name : concat("error ", status), meaning ? concat(" (", meaning, ')') : "");
}

int allocate(void** block, size_t bytes) {
  uint64_t address = 0;
  const int status = cu().cuMemAlloc_v2(&address, bytes);
  *block = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  return status;
}

int give_to_graph(void* graph, void* data, void (*destroy)(void*)) {
  void* object = nullptr;
  const int status = cu().cuUserObjectCreate(&object, data, reinterpret_cast<void*>(destroy), 1,
                                             cuda::kDestroysUnordered);
  return status != 0 ? status
                     : cu().cuGraphRetainUserObject(graph, object, 1, cuda::kMovesReference);
}

StreamApi cuda_streams() {
  return {
      .name = "CUDA",
      .type = kDLCUDA,
      .out_of_memory = cuda::kOutOfMemory,
      .relaxed_capture = cuda::kRelaxedCapture,
      .max_threads_along_x = INT64_MAX,
      .describe = describe,
      .allocate = allocate,
      .release = [](void* block) { return cu().cuMemFree_v2(as_number(block)); },
      .upload =
          [](void* to, const void* from, size_t bytes, void* stream) {
            return cu().cuMemcpyHtoDAsync_v2(as_number(to), from, bytes, stream);
          },
      .download =
          [](void* to, void* from, size_t bytes, void* stream) {
            return cu().cuMemcpyDtoHAsync_v2(to, as_number(from), bytes, stream);
          },
      .copy =
          [](void* to, void* from, size_t bytes, void* stream) {
            return cu().cuMemcpyDtoDAsync_v2(as_number(to), as_number(from), bytes, stream);
          },
      .synchronize_device = cu().cuCtxSynchronize,
      .synchronize_stream = cu().cuStreamSynchronize,
      .create_event = [](void** event) { return cu().cuEventCreate(event, cuda::kUntimed); },
      .destroy_event = cu().cuEventDestroy_v2,
      .record_event = cu().cuEventRecord,
      .wait_for_event = cu().cuStreamWaitEvent,
      .get_capture = cu().cuStreamGetCaptureInfo_v2,
      .exchange_capture_mode = cu().cuThreadExchangeStreamCaptureMode,
      .give_to_graph = give_to_graph,
      .load_module = cu().cuModuleLoadData,
      .unload_module = cu().cuModuleUnload,
      .find_function = cu().cuModuleGetFunction,
      .allow_shared_bytes =
          [](void* function, int bytes) {
            return cu().cuFuncSetAttribute(function, cuda::kMaxDynamicShared, bytes);
          },
      .launch = cu().cuLaunchKernel,
  };
}

std::atomic<int> started_version = 0;

class CudaDriver final : public StreamDriver {
 public:
  CudaDriver(const StreamApi& streams, int index) : StreamDriver(streams, index) {
    api_.check(cu().cuDeviceGet(&handle_, index), "find a device");
  }

  Properties properties() override {
    const auto attribute = [this](int which) {
      int value = 0;
      api_.check(cu().cuDeviceGetAttribute(&value, which, handle_), "describe a device");
      return value;
    };
    std::array<char, 256> name{};
    api_.check(cu().cuDeviceGetName(name.data(), name.size() - 1, handle_), "name a device");
    return {name.data(),
            concat(attribute(cuda::kMajor), '.', attribute(cuda::kMinor)),
            attribute(cuda::kMaxThreads),
            attribute(cuda::kMaxShared),
            attribute(cuda::kWarpSize),
            attribute(cuda::kProcessors)};
  }

 private:
  // CUDA keeps a stack of contexts, so there is nothing to remember.
  int enter() override {
    api_.check(cu().cuCtxPushCurrent_v2(context()), "use its context");
    return 0;
  }

  void leave(int /*previous*/) noexcept override {
    void* own = nullptr;
    pop_context_(&own);
  }

  /// The primary context, which is retained only when first needed, since it takes much of the
  /// device's memory.
  void* context() {
    const std::scoped_lock locked(lock_);
    if (!context_) api_.check(cu().cuDevicePrimaryCtxRetain(&context_, handle_), "make a context");
    return context_;
  }

  int (*pop_context_)(void**) = cu().cuCtxPopCurrent_v2;
  int handle_ = 0;
  std::mutex lock_;
  void* context_ = nullptr;
};

}  // namespace

int started_cuda_version() { return started_version; }

std::vector<Driver*> cuda_drivers() {
  const StreamApi streams = cuda_streams();
  streams.check(cu().cuInit(0), "start");
  int version = 0;
  streams.check(cu().cuDriverGetVersion(&version), "tell its version");
  started_version = version;
  int count = 0;
  streams.check(cu().cuDeviceGetCount(&count), "count its devices");
  std::vector<Driver*> drivers(count);
  for (int i = 0; i < count; ++i) drivers[i] = new CudaDriver(streams, i);
  return drivers;
}

}  // namespace tenloom::gpu
