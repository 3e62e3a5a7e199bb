// CUDA devices, in their primary contexts, which PyTorch and JAX use too.
#include <atomic>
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

/// While it lives, this thread may allocate and load though a graph is being captured.
class Relaxed {
 public:
  Relaxed() { exchange_(&mode_); }
  Relaxed(const Relaxed&) = delete;
  Relaxed& operator=(const Relaxed&) = delete;
  ~Relaxed() { exchange_(&mode_); }

 private:
  int (*exchange_)(int*) = cu().cuThreadExchangeStreamCaptureMode;
  int mode_ = cuda::kRelaxedCapture;
};

/// The graph that a stream's work is being recorded in. The default stream never has one.
struct Capture {
  explicit Capture(void* stream) {
    int status = 0;
    if (stream)
      check(cu().cuStreamGetCaptureInfo_v2(stream, &status, &number, &graph, nullptr, nullptr),
            "ask about a stream");
    number = status != 0 ? number + 1 : 0;
  }

  uint64_t number = 0;
  void* graph = nullptr;
};

/// What graphs have let go of. CUDA says so on a thread from which it must not be called.
class Abandoned {
 public:
  static void add(void* owner) {
    const std::scoped_lock locked(instance().lock_);
    instance().owners_.emplace_back(static_cast<std::shared_ptr<void>*>(owner));
  }

  static void release() {
    Owners taken;
    const std::scoped_lock locked(instance().lock_);
    taken.swap(instance().owners_);
  }

 private:
  using Owners = std::vector<std::unique_ptr<std::shared_ptr<void>>>;

  static Abandoned& instance() {
    static auto* const all = new Abandoned();
    return *all;
  }

  std::mutex lock_;
  Owners owners_;
};

void keep_for(const Capture& capture, const std::shared_ptr<void>& owner) {
  if (capture.number == 0) return;
  void* object = nullptr;
  check(cu().cuUserObjectCreate(&object, new std::shared_ptr(owner),
                                reinterpret_cast<void*>(&Abandoned::add), 1,
                                cuda::kDestroysUnordered),
        "make an object for a graph");
  check(cu().cuGraphRetainUserObject(capture.graph, object, 1, cuda::kMovesReference),
        "give an object to a graph");
}

std::atomic<int> started_version = 0;

class CudaCode final : public LoadedCode {
 public:
  CudaCode(Device place, void* context, const DeviceCode& code)
      : place_(place), context_(context), code_(code) {
    const Current current(context);
    const Relaxed relaxed;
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
                   const Relaxed relaxed_again;
                   cu().cuModuleUnload(loaded);
                 });
               }};
    for (const DeviceCode::Entry& kernel : code.kernels) {
      check(cu().cuModuleGetFunction(&functions_.emplace_back(), module, kernel.name.c_str()),
            "find a kernel");
      if (kernel.shared_bytes == 0) continue;
      check(cu().cuFuncSetAttribute(functions_.back(), cuda::kMaxDynamicShared,
                                    static_cast<int>(kernel.shared_bytes)),
            concat("give a block ", kernel.shared_bytes, " bytes of shared memory"));
    }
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
    if (const Capture capture(current_stream(place_));
        capture.number != 0 && last_capture_.exchange(capture.number) != capture.number)
      keep_for(capture, module_);
    check(cu().cuLaunchKernel(functions_[kernel], blocks[0], blocks[1], blocks[2], threads[0],
                              threads[1], threads[2], code_.kernels[kernel].shared_bytes,
                              current_stream(place_), pointers.data(), nullptr),
          "launch a kernel");
  }

 private:
  Device place_;
  void* context_;
  const DeviceCode& code_;
  std::shared_ptr<void> module_;
  std::vector<void*> functions_;
  std::atomic<uint64_t> last_capture_ = 0;
};

class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(int index) : place_(kDLCUDA, index) {
    check(cu().cuDeviceGet(&device_, index), "find a device");
  }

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
    if (capture() == 0) Abandoned::release();
    const Relaxed relaxed;
    uint64_t address = 0;
    check(cu().cuMemAlloc_v2(&address, bytes), concat("allocate ", bytes, " bytes"));
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  void release(void* block) noexcept override {
    to_status([&] {
      const Current current(context());
      const Relaxed relaxed;
      // It waits for the work that has been started.
      cu().cuMemFree_v2(address_of({block}));
    });
  }

  void upload(const void* from, Place to, size_t bytes) override {
    const Current current(context());
    require_no_capture();
    check(cu().cuMemcpyHtoDAsync_v2(address_of(to), from, bytes, current_stream(place_)),
          "copy to the device");
    wait();
  }

  void download(Place from, void* to, size_t bytes) override {
    const Current current(context());
    require_no_capture();
    check(cu().cuMemcpyDtoHAsync_v2(to, address_of(from), bytes, current_stream(place_)),
          "copy from the device");
    wait();
  }

  void copy(Place from, Place to, size_t bytes) override {
    const Current current(context());
    check(
        cu().cuMemcpyDtoDAsync_v2(address_of(to), address_of(from), bytes, current_stream(place_)),
        "copy");
  }

  void synchronize() override {
    const Current current(context());
    check(cu().cuCtxSynchronize(), "finish its work");
  }

  void order(void* first, void* then) override {
    const Current current(context());
    // Whoever launches a graph gives it its place among other work.
    if (Capture(first).number != 0 || Capture(then).number != 0) return;
    void* event = nullptr;
    check(cu().cuEventCreate(&event, cuda::kUntimed), "make an event");
    const std::unique_ptr<void, int (*)(void*)> owner(event, cu().cuEventDestroy_v2);
    check(cu().cuEventRecord(event, first), "mark a stream");
    check(cu().cuStreamWaitEvent(then, event, 0), "make a stream wait");
  }

  uint64_t capture() override {
    if (!current_stream(place_)) return 0;
    const Current current(context());
    return Capture(current_stream(place_)).number;
  }

  void keep_for_graph(const std::shared_ptr<void>& owner) override {
    const Current current(context());
    keep_for(Capture(current_stream(place_)), owner);
  }

  void with_context(const std::function<void()>& body) override {
    const Current current(context());
    body();
  }

  std::unique_ptr<LoadedCode> load(const DeviceCode& code) override {
    return std::make_unique<CudaCode>(place_, context(), code);
  }

 private:
  void require_no_capture() const {
    if (Capture(current_stream(place_)).number == 0) return;
    fail(ErrorKind::kRuntime,
         "this call has to wait for the device, and so cannot be captured in a CUDA graph: ",
         "it copies to or from the host, or checks subscripts as it runs");
  }

  void wait() const { check(cu().cuStreamSynchronize(current_stream(place_)), "finish its work"); }

  /// Not before it is needed, since it takes much of the device's memory.
  void* context() {
    const std::scoped_lock locked(lock_);
    if (!context_) check(cu().cuDevicePrimaryCtxRetain(&context_, device_), "make a context");
    return context_;
  }

  Device place_;
  int device_ = 0;
  std::mutex lock_;
  void* context_ = nullptr;
};

}  // namespace

int started_cuda_version() { return started_version; }

std::vector<Driver*> cuda_drivers() {
  check(cu().cuInit(0), "start");
  int version = 0;
  check(cu().cuDriverGetVersion(&version), "tell its version");
  started_version = version;
  int count = 0;
  check(cu().cuDeviceGetCount(&count), "count its devices");
  std::vector<Driver*> drivers(count);
  for (int i = 0; i < count; ++i) drivers[i] = new CudaDriver(i);
  return drivers;
}

}  // namespace tenloom::gpu
