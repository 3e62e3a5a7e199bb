// The device on which a tensor is stored or a kernel runs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tenloom/dlpack.h"

namespace tenloom {

struct Device {
  DLDeviceType type = kDLCPU;
  int32_t index = 0;

  constexpr Device() = default;
  constexpr Device(DLDeviceType type, int32_t index) : type(type), index(index) {}
  constexpr Device(DLDevice other) : Device(other.device_type, other.device_id) {}
  constexpr operator DLDevice() const { return {type, index}; }

  /// Reads "cpu", "cuda:1" or a target's name such as "llvm". Text after a space is dropped.
  static Device parse(std::string_view name, int32_t default_index = 0);
  std::string type_name() const;
  std::string name() const;

  /// Whether Tenloom can allocate and run on this device.
  bool exists() const;
  /// Waits for the work that has been started on the device. Calls on a CPU are synchronous.
  void synchronize() const;
  /// Whether the CPU can address this device's memory.
  constexpr bool is_host() const {
    return type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost;
  }

  constexpr bool operator==(const Device&) const = default;
};

}  // namespace tenloom
