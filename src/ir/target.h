#pragma once

#include <climits>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/cpu.h"
#include "tenloom/device.h"

namespace tenloom::ir {

/// The threads of a GPU that move as one.
inline constexpr int64_t kWarp = 32;

struct Gpu {
  DLDeviceType type = kDLCUDA;
  std::string architecture;  // Such as "sm_80", for CUDA.
  int64_t max_threads = 0;   // Of a block.
  int64_t shared_bytes = 0;

  /// What is empty or zero is that of the first such device, or else what all of them have.
  static Gpu from_options(DLDeviceType type, std::string architecture, int64_t max_threads,
                          int64_t shared_bytes);
  bool operator==(const Gpu&) const = default;
};

/// The CPU that code is generated for, described by its features and never by its name.
struct Target {
  std::string architecture;
  CpuFeatures features;
  std::optional<Gpu> gpu = std::nullopt;  // With one, the CPU only launches its kernels.

  /// With the extensions that pay on this CPU.
  static Target host();
  /// From the `-mtriple`, `-mcpu` and `-mattr` of a target string. Each may be empty. The result
  /// is the host unless a CPU or another architecture is named.
  static Target from_options(std::string_view triple, std::string_view cpu,
                             std::string_view attributes);

  bool has(std::string_view feature) const { return features.contains(feature); }
  bool is_host() const { return architecture == host_architecture(); }
  bool runs_here() const;
  bool operator==(const Target&) const = default;

  int vector_bytes() const;
  int vector_registers() const;
  bool has_fma() const { return has("fma") || has("neon"); }
  /// Of the narrowest elements that one instruction loads under a mask. Beyond any, if none does.
  int least_masked_bytes() const { return has("avx512bw") ? 1 : has("avx") ? 4 : INT_MAX; }
  bool converts_float16() const { return has("f16c") || has("neon"); }
};

}  // namespace tenloom::ir
