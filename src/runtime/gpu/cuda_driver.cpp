// CUDA devices, in their primary contexts, which PyTorch and JAX use too.
#include <mutex>

#include "runtime/gpu/cuda_api.h"
#include "runtime/gpu/driver.h"
#include "runtime/small_array.h"
#include "runtime/status.h"
#include "runtime/text.h"

namespace tenloom::gpu {
namespace {

const cuda::Api& cu() { return api<cuda::Api>(); }

void check(int status, std::string_view action) {
  if (status == 0) return;
  const char* name = nullptr;
  const char* meaning = nullptr;
  cu().cuGetErrorName(status, &name);
  cu().cuGetErrorString(status, &meaning);
  fail(status == cuda::kOutOfMemory ? ErrorKind::kMemory : ErrorKind::kRuntime, "CUDA cannot ",
       action, ": ", name ? name : concat("error ", status),
       meaning ? concat(" (", meaning, ')') : "");
}

uint64_t address_of(Place place) { return reinterpret_cast<uint64_t>(place.block) + place.offset; }

/// The thread gets back whatever context it had.
class Current {
 public:
  explicit Current(void* context) { check(cu().cuCtxPushCurrent_v2(context), "use its context"); }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    void* own = nullptr;
    pop_(&own);
  }

 private:
  int (*pop_)(void**) = cu().cuCtxPopCurrent_v2;
};

class CudaCode final : public LoadedCode {
 public:
  CudaCode(void* context, const DeviceCode& code) : context_(context), code_(code) {
    const Current current(context);
    void* module = nullptr;
    int status = 0;
    for (const std::string& image : code.images) {
      status = cu().cuModuleLoadData(&module, image.c_str());
      if (status == 0) break;
    }
    check(status, "load the kernels");
    module_ = {module, [context](void* loaded) {
                 to_status([&] {
                   const Current again(context);
                   cu().cuCtxSynchronize();
                   cu().cuModuleUnload(loaded);
                 });
               }};
    for (const DeviceCode::Entry& kernel : code.kernels)
      check(cu().cuModuleGetFunction(&functions_.emplace_back(), module, kernel.name.c_str()),
            "find a kernel");
  }

  void launch(size_t kernel, const Dimensions& blocks,
              std::span<const TenloomValue> arguments) override {
    const Dimensions& threads = code_.kernels[kernel].threads;
    const SmallArray<void*, 16> pointers(arguments.size());
    for (size_t i = 0; i < arguments.size(); ++i)
      pointers[i] = const_cast<int64_t*>(&arguments[i].as.integer);
    if (blocks[0] > INT32_MAX || std::max(blocks[1], blocks[2]) > UINT16_MAX) {
      fail(ErrorKind::kValue, "CUDA cannot launch ", tuple_text(blocks), " blocks: the most is (",
           INT32_MAX, ", 65535, 65535)");
    }
    const Current current(context_);
    check(
        cu().cuLaunchKernel(functions_[kernel], blocks[0], blocks[1], blocks[2], threads[0],
                            threads[1], threads[2], 0, current_stream(), pointers.data(), nullptr),
        "launch a kernel");
  }

 private:
  void* context_;
  const DeviceCode& code_;
  std::shared_ptr<void> module_;
  std::vector<void*> functions_;
};

class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(int index) { check(cu().cuDeviceGet(&device_, index), "find a device"); }

  Properties properties() override {
    const auto attribute = [this](int which) {
      int value = 0;
      check(cu().cuDeviceGetAttribute(&value, which, device_), "describe a device");
      return value;
    };
    std::array<char, 256> name{};
    check(cu().cuDeviceGetName(name.data(), name.size() - 1, device_), "name a device");
    return {name.data(),
            concat(attribute(cuda::kMajor), '.', attribute(cuda::kMinor)),
            attribute(cuda::kMaxThreads),
            attribute(cuda::kMaxShared),
            attribute(cuda::kWarpSize),
            attribute(cuda::kProcessors)};
  }

  void* allocate(size_t bytes) override {
    const Current current(context());
    uint64_t address = 0;
    check(cu().cuMemAlloc_v2(&address, bytes), concat("allocate ", bytes, " bytes"));
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  void release(void* block) noexcept override {
    to_status([&] {
      const Current current(context());
      cu().cuCtxSynchronize();
      cu().cuMemFree_v2(address_of({block}));
    });
  }

  void upload(const void* from, Place to, size_t bytes) override {
    const Current current(context());
    check(cu().cuMemcpyHtoDAsync_v2(address_of(to), from, bytes, current_stream()),
          "copy to the device");
    wait();
  }

  void download(Place from, void* to, size_t bytes) override {
    const Current current(context());
    check(cu().cuMemcpyDtoHAsync_v2(to, address_of(from), bytes, current_stream()),
          "copy from the device");
    wait();
  }

  void copy(Place from, Place to, size_t bytes) override {
    const Current current(context());
    check(cu().cuMemcpyDtoDAsync_v2(address_of(to), address_of(from), bytes, current_stream()),
          "copy");
  }

  void synchronize() override {
    const Current current(context());
    check(cu().cuCtxSynchronize(), "finish its work");
  }

  void order(void* first, void* then) override {
    const Current current(context());
    void* event = nullptr;
    check(cu().cuEventCreate(&event, cuda::kUntimed), "make an event");
    const std::unique_ptr<void, int (*)(void*)> owner(event, cu().cuEventDestroy_v2);
    check(cu().cuEventRecord(event, first), "mark a stream");
    check(cu().cuStreamWaitEvent(then, event, 0), "make a stream wait");
  }

  void with_context(const std::function<void()>& body) override {
    const Current current(context());
    body();
  }

  std::unique_ptr<LoadedCode> load(const DeviceCode& code) override {
    return std::make_unique<CudaCode>(context(), code);
  }

 private:
  static void wait() { check(cu().cuStreamSynchronize(current_stream()), "finish its work"); }

  /// Not before it is needed, since it takes much of the device's memory.
  void* context() {
    const std::scoped_lock locked(lock_);
    if (!context_) check(cu().cuDevicePrimaryCtxRetain(&context_, device_), "make a context");
    return context_;
  }

  int device_ = 0;
  std::mutex lock_;
  void* context_ = nullptr;
};

}  // namespace

std::vector<Driver*> cuda_drivers() {
  check(cu().cuInit(0), "start");
  int count = 0;
  check(cu().cuDeviceGetCount(&count), "count its devices");
  std::vector<Driver*> drivers(count);
  for (int i = 0; i < count; ++i) drivers[i] = new CudaDriver(i);
  return drivers;
}

}  // namespace tenloom::gpu
