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

/// A position in a device's memory. The offset is separate, since a block may be an opaque handle
/// and not an address, as in OpenCL.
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

/// One device. Its operations are ordered by this thread's current stream, and a copy to or from
/// the host waits until it is done.
class Driver {
 public:
  virtual ~Driver() = default;
  virtual Properties properties() = 0;
  virtual void* allocate(size_t bytes) = 0;
  /// Frees a block, which is safe even if work that has been enqueued still uses it.
  virtual void release(void* block) noexcept = 0;
  virtual void upload(const void* from, Place to, size_t bytes) = 0;
  virtual void download(Place from, void* to, size_t bytes) = 0;
  virtual void copy(Place from, Place to, size_t bytes) = 0;
  /// Waits for all streams.
  virtual void synchronize() = 0;
  /// Makes all later work on the stream `then` wait for the work already enqueued on `first`.
  virtual void order(void* /*first*/, void* /*then*/) {}
  /// A number that identifies the graph into which this thread's stream is being captured, or zero
  /// if there is none.
  virtual uint64_t capture() { return 0; }
  /// If the stream is being captured, makes the graph keep `owner` alive for as long as it may run.
  virtual void keep_for_graph(const std::shared_ptr<void>& /*owner*/) {}
  /// Runs `body` with the device current, for a vendor's library.
  virtual void with_context(const std::function<void()>& body) { body(); }
  virtual std::unique_ptr<LoadedCode> load(const DeviceCode& code) = 0;
};

/// Each returns a driver for every device of its kind, and throws if the vendor's library is
/// missing or fails. A driver lasts as long as the process.
std::vector<Driver*> cuda_drivers();
std::vector<Driver*> hip_drivers();
std::vector<Driver*> opencl_drivers();

/// The version of CUDA's driver, such as 12040 for 12.4, or zero if this process has not started
/// that driver. Asking does not start it.
int started_cuda_version();

/// Throws, with the reason, if there is no such device.
Driver& driver_of(Device device);

/// Whether devices of this type have plain addresses and streams, as DLPack knows them.
constexpr bool has_streams(DLDeviceType type) { return type == kDLCUDA || type == kDLROCM; }

/// The number of the default stream in DLPack's Python protocol.
constexpr int64_t default_stream_number(DLDeviceType type) { return type == kDLCUDA ? 1 : 0; }

/// This thread's current stream on the device. Null is the default stream, which orders all work on
/// Tenloom's own tensors.
void* current_stream(Device device);

/// While it lives, this thread works on another library's stream.
class StreamScope {
 public:
  /// If `joins` is set, the scope's work is also ordered with the default stream: it waits for the
  /// earlier work there, and the later work there waits for it.
  StreamScope(Device device, void* stream, bool joins);
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

 private:
  Driver* joined_;
  std::pair<Device, void*> outer_;
};

}  // namespace tenloom::gpu
