// The model of a GPU that plans are made for.
#pragma once

#include <string>

#include "tenloom/device.h"

namespace tenloom::ir {

/// The threads of one of NVIDIA's warps, by which its matrix instructions lay out their operands.
inline constexpr int64_t kWarp = 32;

struct Gpu {
  /// Of 32 bits, on both vendors' GPUs.
  static constexpr int64_t kRegistersOfThread = 255;

  DLDeviceType type = kDLCUDA;
  std::string architecture;  // Such as "sm_80" or "gfx90a". OpenCL has none.
  int64_t max_threads = 0;   // Of a block.
  int64_t shared_bytes = 0;  // Of a block, and about as much as its processor has.
  int64_t processors = 0;

  /// What is zero follows from the architecture, and then no driver is started. If that is empty
  /// too, it is that of the first such device, or else what all of them have.
  static Gpu from_options(Gpu given);
  static Gpu of(Device device);
  bool operator==(const Gpu&) const = default;

  /// The threads that move as one, which AMD calls a wavefront.
  int64_t warp_size() const;
  int64_t registers_of_processor() const;
  /// 80 for "sm_80", and zero unless it is CUDA's.
  int capability() const;
  /// Whether it copies from global to shared memory while its threads go on.
  bool copies_asynchronously() const { return capability() >= 80; }
  /// Whether it has `atomicAdd` for every number of 32 or 64 bits.
  bool adds_atomically() const { return type == kDLROCM || capability() >= 60; }
};

}  // namespace tenloom::ir
