// The model of a GPU that plans are made for.
#pragma once

#include <string>

#include "tenloom/device.h"

namespace tenloom::ir {

/// The threads that NVIDIA's GPUs move as one. Plans group threads by it on every GPU.
inline constexpr int64_t kWarp = 32;

struct Gpu {
  /// Of 32 bits, as all of NVIDIA's have had since sm_50.
  static constexpr int64_t kRegistersOfProcessor = 65536;
  static constexpr int64_t kRegistersOfThread = 255;

  DLDeviceType type = kDLCUDA;
  std::string architecture;  // Such as "sm_80", for CUDA.
  int64_t max_threads = 0;   // Of a block.
  int64_t shared_bytes = 0;  // Of a block, and about as much as its processor has.
  int64_t processors = 0;

  /// What is zero follows from the architecture, and then no driver is started. If that is empty
  /// too, it is that of the first such device, or else what all of them have.
  static Gpu from_options(Gpu given);
  static Gpu of(Device device);
  bool operator==(const Gpu&) const = default;

  /// 80 for "sm_80", and zero unless it is CUDA's.
  int capability() const;
  /// Whether it copies from global to shared memory while its threads go on.
  bool copies_asynchronously() const { return capability() >= 80; }
};

}  // namespace tenloom::ir
