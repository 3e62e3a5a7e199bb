#include "runtime/gpu/stream_driver.h"

#include <atomic>
#include <mutex>

#include "runtime/small_array.h"
#include "runtime/status.h"
#include "runtime/text.h"

namespace tenloom::gpu {
namespace {

void* address_of(Place place) { return static_cast<char*>(place.block) + place.offset; }

/// While it lives, this thread may allocate and load though a graph is being captured.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const StreamApi& api)
      : exchange_(api.exchange_capture_mode), mode_(api.relaxed_capture) {
    exchange_(&mode_);
  }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { exchange_(&mode_); }

 private:
  int (*exchange_)(int*);
  int mode_;
};

/// The graph that a stream's work is being captured in. The default stream never has one.
struct Capture {
  Capture(const StreamApi& api, void* stream) {
    int status = 0;
    if (stream) {
      api.check(api.get_capture(stream, &status, &number, &graph, nullptr, nullptr),
                "ask about a stream");
    }
    number = status != 0 ? number + 1 : 0;
  }

  uint64_t number = 0;  // The vendor's capture ID plus one, or zero if there is no capture.
  void* graph = nullptr;
};

/// The objects that destroyed graphs had kept alive. The vendor's driver hands them back in a
/// callback that must not call it, so they are queued here and freed at a later allocation.
class DeferredReleases {
 public:
  static void add(void* owner) {
    const std::scoped_lock locked(instance().lock_);
    instance().owners_.emplace_back(static_cast<std::shared_ptr<void>*>(owner));
  }

  static void release() {
    Owners taken;  // Declared before the lock, so that the objects are freed after it is released.
    const std::scoped_lock locked(instance().lock_);
    taken.swap(instance().owners_);
  }

 private:
  using Owners = std::vector<std::unique_ptr<std::shared_ptr<void>>>;

  static DeferredReleases& instance() {
    static auto* const all = new DeferredReleases();
    return *all;
  }

  std::mutex lock_;
  Owners owners_;
};

void keep_for(const StreamApi& api, const Capture& capture, const std::shared_ptr<void>& owner) {
  if (capture.number == 0) return;
  api.check(api.give_to_graph(capture.graph, new std::shared_ptr(owner), &DeferredReleases::add),
            "give an object to a graph");
}

}  // namespace

void StreamApi::check(int status, std::string_view action) const {
  if (status == 0) return;
  fail(status == out_of_memory ? ErrorKind::kMemory : ErrorKind::kRuntime, name, " cannot ", action,
       ": ", describe(status));
}

/// Makes the driver's device current while it lives, and then restores the thread's previous one.
class StreamDriver::Current {
 public:
  explicit Current(StreamDriver& driver) : driver_(driver), previous_(driver.enter()) {}
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() { driver_.leave(previous_); }

 private:
  StreamDriver& driver_;
  int previous_;
};

class StreamDriver::Module final : public LoadedCode {
 public:
  Module(StreamDriver& driver, const DeviceCode& code)
      : driver_(driver), api_(driver.api_), code_(code) {
    const Current current(driver);
    const RelaxedCapture relaxed(api_);
    void* module = nullptr;
    int status = 0;
    for (const std::string& image : code.images) {
      status = api_.load_module(&module, image.c_str());
      if (status == 0) break;
    }
    api_.check(status, "load the kernels");
    module_ = {module, [&driver](void* loaded) {
                 to_status([&] {
                   const Current again(driver);
                   const RelaxedCapture relaxed_again(driver.api_);
                   driver.api_.unload_module(loaded);
                 });
               }};
    for (const DeviceCode::Entry& kernel : code.kernels) {
      api_.check(api_.find_function(&functions_.emplace_back(), module, kernel.name.c_str()),
                 "find a kernel");
      if (kernel.shared_bytes == 0 || !api_.allow_shared_bytes) continue;
      api_.check(api_.allow_shared_bytes(functions_.back(), static_cast<int>(kernel.shared_bytes)),
                 concat("give a block ", kernel.shared_bytes, " bytes of shared memory"));
    }
  }

  void launch(size_t kernel, const Dimensions& blocks,
              std::span<const TenloomValue> arguments) override {
    const Dimensions& threads = code_.kernels[kernel].threads;
    const SmallArray<void*, 16> pointers(arguments.size());
    for (size_t i = 0; i < arguments.size(); ++i)
      pointers[i] = const_cast<int64_t*>(&arguments[i].as.integer);
    const int64_t most_along_x =
        std::min<int64_t>(INT32_MAX, api_.max_threads_along_x / std::max<int64_t>(threads[0], 1));
    if (blocks[0] > most_along_x || std::max(blocks[1], blocks[2]) > UINT16_MAX) {
      fail(ErrorKind::kValue, api_.name, " cannot launch ", tuple_text(blocks),
           " blocks: the most is (", most_along_x, ", 65535, 65535)");
    }
    const Current current(driver_);
    void* stream = current_stream(driver_.device_);
    // A graph that captures a launch must keep the module loaded. Once for each graph is enough.
    if (const Capture capture(api_, stream);
        capture.number != 0 && last_capture_.exchange(capture.number) != capture.number)
      keep_for(api_, capture, module_);
    api_.check(api_.launch(functions_[kernel], blocks[0], blocks[1], blocks[2], threads[0],
                           threads[1], threads[2], code_.kernels[kernel].shared_bytes, stream,
                           pointers.data(), nullptr),
               "launch a kernel");
  }

 private:
  StreamDriver& driver_;
  const StreamApi& api_;
  const DeviceCode& code_;
  std::shared_ptr<void> module_;
  std::vector<void*> functions_;
  std::atomic<uint64_t> last_capture_ = 0;
};

void* StreamDriver::allocate(size_t bytes) {
  const Current current(*this);
  if (capture() == 0) DeferredReleases::release();
  const RelaxedCapture relaxed(api_);
  void* block = nullptr;
  api_.check(api_.allocate(&block, bytes), concat("allocate ", bytes, " bytes"));
  return block;
}

void StreamDriver::release(void* block) noexcept {
  to_status([&] {
    const Current current(*this);
    const RelaxedCapture relaxed(api_);
    // The vendor's function waits for the work that has been enqueued.
    api_.release(block);
  });
}

void StreamDriver::transfer(const std::function<int(void*)>& start, std::string_view action) {
  const Current current(*this);
  void* stream = current_stream(device_);
  if (Capture(api_, stream).number != 0) {
    fail(ErrorKind::kRuntime,
         "this call has to wait for the device, and so cannot be captured in a ", api_.name,
         " graph: it copies to or from the host, or checks subscripts as it runs");
  }
  api_.check(start(stream), action);
  api_.check(api_.synchronize_stream(stream), "finish its work");
}

void StreamDriver::upload(const void* from, Place to, size_t bytes) {
  transfer([&](void* stream) { return api_.upload(address_of(to), from, bytes, stream); },
           "copy to the device");
}

void StreamDriver::download(Place from, void* to, size_t bytes) {
  transfer([&](void* stream) { return api_.download(to, address_of(from), bytes, stream); },
           "copy from the device");
}

void StreamDriver::copy(Place from, Place to, size_t bytes) {
  const Current current(*this);
  api_.check(api_.copy(address_of(to), address_of(from), bytes, current_stream(device_)), "copy");
}

void StreamDriver::synchronize() {
  const Current current(*this);
  api_.check(api_.synchronize_device(), "finish its work");
}

void StreamDriver::order(void* first, void* then) {
  const Current current(*this);
  // Captured work is ordered with other work by whoever launches the graph.
  if (Capture(api_, first).number != 0 || Capture(api_, then).number != 0) return;
  void* event = nullptr;
  api_.check(api_.create_event(&event), "make an event");
  const std::unique_ptr<void, int (*)(void*)> owner(event, api_.destroy_event);
  api_.check(api_.record_event(event, first), "mark a stream");
  api_.check(api_.wait_for_event(then, event, 0), "make a stream wait");
}

uint64_t StreamDriver::capture() {
  if (!current_stream(device_)) return 0;
  const Current current(*this);
  return Capture(api_, current_stream(device_)).number;
}

void StreamDriver::keep_for_graph(const std::shared_ptr<void>& owner) {
  const Current current(*this);
  keep_for(api_, Capture(api_, current_stream(device_)), owner);
}

void StreamDriver::with_context(const std::function<void()>& body) {
  const Current current(*this);
  body();
}

std::unique_ptr<LoadedCode> StreamDriver::load(const DeviceCode& code) {
  return std::make_unique<Module>(*this, code);
}

}  // namespace tenloom::gpu
