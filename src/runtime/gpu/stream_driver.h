// What CUDA's driver and HIP's runtime have in common: streams, events, modules and graphs.
#pragma once

#include <string>
#include <string_view>

#include "runtime/gpu/driver.h"

namespace tenloom::gpu {

/// A vendor's functions. Each `int` result is a status, which is zero for success.
struct StreamApi {
  std::string_view name;
  DLDeviceType type;
  int out_of_memory;            // The status of a failed allocation.
  int relaxed_capture;          // The mode in which a thread may allocate during a capture.
  int64_t max_threads_along_x;  // The limit for a whole grid.

  std::string (*describe)(int status);
  int (*allocate)(void** block, size_t bytes);
  int (*release)(void* block);
  int (*upload)(void* to, const void* from, size_t bytes, void* stream);
  int (*download)(void* to, void* from, size_t bytes, void* stream);
  int (*copy)(void* to, void* from, size_t bytes, void* stream);
  int (*synchronize_device)();
  int (*synchronize_stream)(void* stream);

  int (*create_event)(void** event);
  int (*destroy_event)(void* event);
  int (*record_event)(void* event, void* stream);
  int (*wait_for_event)(void* stream, void* event, unsigned flags);

  int (*get_capture)(void* stream, int* status, uint64_t* number, void** graph, const void** nodes,
                     size_t* node_count);
  int (*exchange_capture_mode)(int* mode);
  /// The graph calls `destroy(data)` once it can no longer run.
  int (*give_to_graph)(void* graph, void* data, void (*destroy)(void*));

  int (*load_module)(void** module, const void* image);
  int (*unload_module)(void* module);
  int (*find_function)(void** function, void* module, const char* name);
  /// Raises a kernel's limit on dynamic shared memory. Null if the vendor needs no such opt-in.
  int (*allow_shared_bytes)(void* function, int bytes);
  int (*launch)(void* function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                void* stream, void** arguments, void** extra);

  /// Throws unless the status is success.
  void check(int status, std::string_view action) const;
};

/// A vendor's subclass describes the device, and makes it the thread's current one.
class StreamDriver : public Driver {
 public:
  void* allocate(size_t bytes) override;
  void release(void* block) noexcept override;
  void upload(const void* from, Place to, size_t bytes) override;
  void download(Place from, void* to, size_t bytes) override;
  void copy(Place from, Place to, size_t bytes) override;
  void synchronize() override;
  void order(void* first, void* then) override;
  uint64_t capture() override;
  void keep_for_graph(const std::shared_ptr<void>& owner) override;
  void with_context(const std::function<void()>& body) override;
  std::unique_ptr<LoadedCode> load(const DeviceCode& code) override;

 protected:
  StreamDriver(const StreamApi& api, int index) : api_(api), device_(api.type, index) {}

  /// Makes the device current, and gives what `leave` needs to restore the previous one.
  virtual int enter() = 0;
  virtual void leave(int previous) noexcept = 0;

  const StreamApi api_;
  const Device device_;

 private:
  class Current;
  class Module;

  /// Copies to or from the host, and waits.
  void transfer(const std::function<int(void* stream)>& start, std::string_view action);
};

}  // namespace tenloom::gpu
