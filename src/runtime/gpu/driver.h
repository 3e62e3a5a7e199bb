// What the runtime needs of each kind of GPU.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "runtime/gpu/device_code.h"
#include "tenloom/any.h"
#include "tenloom/device.h"

namespace tenloom::gpu {

struct Properties {
  std::string name;
  std::string version;  // Such as "8.0" or "gfx90a".
  int64_t max_threads = 0;
  int64_t shared_bytes = 0;
  int64_t warp_size = 1;
  int64_t processors = 0;
};

/// A byte of a device's memory, whose blocks may be handles and not addresses.
struct Place {
  void* block = nullptr;
  uint64_t offset = 0;
};

/// A library's kernels, on one device.
class LoadedCode {
 public:
  virtual ~LoadedCode() = default;
  /// Each argument is a pointer or an integer.
  virtual void launch(size_t kernel, const Dimensions& blocks,
                      std::span<const TenloomValue> arguments) = 0;
};

/// One device. It works in the order of this thread's stream, and a copy to or from the host waits.
class Driver {
 public:
  virtual ~Driver() = default;
  virtual Properties properties() = 0;
  virtual void* allocate(size_t bytes) = 0;
  /// Work that has been started may still use the block.
  virtual void release(void* block) noexcept = 0;
  virtual void upload(const void* from, Place to, size_t bytes) = 0;
  virtual void download(Place from, void* to, size_t bytes) = 0;
  virtual void copy(Place from, Place to, size_t bytes) = 0;
  /// Waits for all streams.
  virtual void synchronize() = 0;
  /// What the stream `then` gets from now on waits for what `first` has got.
  virtual void order(void* /*first*/, void* /*then*/) {}
  /// What tells apart the graph into which this thread's stream is being captured, or else zero.
  virtual uint64_t capture() { return 0; }
  /// If there is such a graph, it keeps `owner` for as long as it may run.
  virtual void keep_for_graph(const std::shared_ptr<void>& /*owner*/) {}
  /// Runs `body` with the device current, for a vendor's library.
  virtual void with_context(const std::function<void()>& body) { body(); }
  virtual std::unique_ptr<LoadedCode> load(const DeviceCode& code) = 0;
};

/// They throw if the vendor's library is missing or fails. A driver lasts as long as the process.
std::vector<Driver*> cuda_drivers();
std::vector<Driver*> hip_drivers();
std::vector<Driver*> opencl_drivers();

/// As 12040 for 12.4. Zero unless this process has started CUDA's driver, which this does not.
int started_cuda_version();

/// Throws, with the reason, if there is no such device.
Driver& driver_of(Device device);

/// Whether its memory has addresses and its work has streams, as DLPack knows them.
constexpr bool has_streams(DLDeviceType type) { return type == kDLCUDA || type == kDLROCM; }

/// What stands for the default stream in DLPack's Python protocol.
constexpr int64_t default_stream_number(DLDeviceType type) { return type == kDLCUDA ? 1 : 0; }

/// This thread's there. Null is the default stream, which orders all work on Tenloom's own tensors.
void* current_stream(Device device);

/// While it lives, this thread works on another library's stream.
class StreamScope {
 public:
  /// With `joins`, that work also takes its turn in the default stream.
  StreamScope(Device device, void* stream, bool joins);
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

 private:
  Driver* joined_;
  std::pair<Device, void*> outer_;
};

}  // namespace tenloom::gpu
