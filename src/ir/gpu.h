// The model of a GPU that plans are made for.
#pragma once

#include <string>

#include "tenloom/device.h"

namespace tenloom::ir {

/// The number of threads in an NVIDIA warp, which fixes the operand layouts of matrix instructions.
inline constexpr int64_t kWarp = 32;

struct Gpu {
  /// The most 32-bit registers that a thread may use, on both NVIDIA's and AMD's GPUs.
  static constexpr int64_t kMaxRegistersPerThread = 255;

  DLDeviceType type = kDLCUDA;
  std::string architecture;  // Such as "sm_80" or "gfx90a". OpenCL has none.
  int64_t max_threads = 0;   // Per block.
  int64_t shared_bytes = 0;  // Per block. A multiprocessor has about as much in all.
  int64_t processors = 0;

  /// Fills in the limits of `given` that are zero. If it names an architecture, they follow from
  /// that, and no driver is started. Otherwise they are those of the first device of its type, or
  /// common defaults if there is no such device.
  static Gpu from_options(Gpu given);
  static Gpu of(Device device);
  bool operator==(const Gpu&) const = default;

  /// The number of threads in a warp, which AMD calls a wavefront.
  int64_t warp_size() const;
  int64_t registers_per_processor() const;
  /// The compute capability, such as 80 for "sm_80". Zero unless this is a CUDA GPU.
  int capability() const;
  /// Whether it has asynchronous copies from global to shared memory (`cp.async`).
  bool copies_asynchronously() const { return capability() >= 80; }
  /// Whether it has `atomicAdd` for every number of 32 or 64 bits.
  bool adds_atomically() const { return type == kDLROCM || capability() >= 60; }
};

}  // namespace tenloom::ir
