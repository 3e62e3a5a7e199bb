// A function whose host code launches kernels on a GPU.
#pragma once

#include <map>
#include <mutex>

#include "runtime/gpu/driver.h"
#include "runtime/kernel.h"
#include "runtime/kernel_support.h"

namespace tenloom::gpu {

/// A library's GPU code, which each device loads when it first needs it.
class DeviceProgram {
 public:
  explicit DeviceProgram(DeviceCode code) : code(std::move(code)) {}
  LoadedCode& on(Device device);

  const DeviceCode code;

 private:
  std::mutex lock_;
  std::map<int32_t, std::unique_ptr<LoadedCode>> loaded_;
};

/// A call runs on the device of its tensors, and returns once the work has been enqueued.
class DeviceKernel final : public Kernel {
 public:
  DeviceKernel(const Kernel& host, std::shared_ptr<DeviceProgram> program)
      : Kernel(host), program_(std::move(program)) {}
  Any call(Args args) const override;
  /// Must be called within a DeviceScope.
  Any run(std::span<int64_t> slots) const override;

 private:
  std::shared_ptr<DeviceProgram> program_;
};

/// The runtime's functions for the host code of a DeviceKernel, whose scratch memory and tensors
/// are all on the device.
const KernelSupport& device_support();

}  // namespace tenloom::gpu
