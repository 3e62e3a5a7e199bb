// The description of the machine that code is generated for.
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
  std::optional<Gpu> gpu = std::nullopt;  // If set, the CPU only launches the GPU's kernels.

  /// This machine's CPU, without any extension that would make code slower on it.
  static Target host();
  /// The target for the `-mtriple`, `-mcpu` and `-mattr` of a target string. Each may be empty. The
  /// result is the host unless a CPU or another architecture is named.
  static Target from_options(std::string_view triple, std::string_view cpu,
                             std::string_view attributes);

  bool has(std::string_view feature) const { return features.contains(feature); }
  bool is_host() const { return architecture == host_architecture(); }
  bool runs_here() const;
  bool operator==(const Target&) const = default;

  int vector_bytes() const;
  int vector_registers() const;
  bool has_fma() const { return has("fma") || has("neon"); }
  /// The size of the narrowest element that has a masked load instruction, or INT_MAX if none has.
  int least_masked_bytes() const {
    if (has("avx512bw")) return 1;
    return has("avx") ? 4 : INT_MAX;
  }
  bool converts_float16() const { return has("f16c") || has("neon"); }
};

}  // namespace tenloom::ir
