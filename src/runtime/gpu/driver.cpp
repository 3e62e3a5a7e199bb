#include "runtime/gpu/driver.h"

#include <utility>

#include "runtime/status.h"
#include "runtime/text.h"

namespace tenloom::gpu {
namespace {

thread_local std::pair<Device, void*> stream_of_thread;

/// The drivers of one kind of device, or the reason why there are none.
struct Found {
  std::vector<Driver*> drivers;
  std::string failure;
};

/// Calls `find` only once, and remembers its result or its error.
template <std::vector<Driver*> (*find)()>
const Found& found_by() {
  static const Found* const found = [] {
    try {
      return new Found{find(), ""};
    } catch (const Error& error) {
      return new Found{{}, error.what()};
    }
  }();
  return *found;
}

const Found& drivers_of_type(Device device) {
  if (device.type == kDLCUDA) return found_by<cuda_drivers>();
  if (device.type == kDLROCM) return found_by<hip_drivers>();
  if (device.type == kDLOpenCL) return found_by<opencl_drivers>();
  fail(ErrorKind::kRuntime, "Tenloom cannot reach ", device,
       ": it supports cpu, cuda, rocm and opencl");
}

}  // namespace

Driver& driver_of(Device device) {
  const auto& [drivers, failure] = drivers_of_type(device);
  if (device.index >= 0 && device.index < std::ssize(drivers)) return *drivers[device.index];
  fail(ErrorKind::kRuntime, "there is no device ", device, ": ",
       failure.empty() ? concat("this machine has ", drivers.size()) : failure);
}

void* current_stream(Device device) {
  return device == stream_of_thread.first ? stream_of_thread.second : nullptr;
}

StreamScope::StreamScope(Device device, void* stream, bool joins)
    : joined_(stream && joins ? &driver_of(device) : nullptr), outer_(stream_of_thread) {
  if (joined_) joined_->order(nullptr, stream);
  stream_of_thread = {device, stream};
}

StreamScope::~StreamScope() {
  void* stream = std::exchange(stream_of_thread, outer_).second;
  // An error is dropped, since a device that fails here fails again at its next use.
  if (joined_) to_status([&] { joined_->order(stream, nullptr); });
}

}  // namespace tenloom::gpu
