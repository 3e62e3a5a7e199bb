#pragma once

#include <climits>
#include <optional>
#include <string>
#include <string_view>

#include "ir/gpu.h"
#include "runtime/cpu.h"

namespace tenloom::ir {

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
