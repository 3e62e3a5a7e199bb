#include "ir/target.h"

#include <algorithm>
#include <array>

#include "runtime/gpu/driver.h"
#include "runtime/text.h"

namespace tenloom::ir {
namespace {

struct Extension {
  std::string_view name;
  int level;  // Of the x86-64 psABI, doubled to leave room for those in between.
  std::array<std::string_view, 3> needs;
};

// Each comes after those that it needs.
constexpr auto kExtensions = std::to_array<Extension>({
    {"sse2", 2, {}},
    {"sse3", 4, {"sse2"}},
    {"ssse3", 4, {"sse3"}},
    {"sse4.1", 4, {"ssse3"}},
    {"sse4.2", 4, {"sse4.1"}},
    {"popcnt", 4, {}},
    {"avx", 5, {"sse4.2"}},
    {"bmi", 6, {}},
    {"bmi2", 6, {}},
    {"f16c", 6, {"avx"}},
    {"fma", 6, {"avx"}},
    {"avx2", 6, {"avx"}},
    {"avx512f", 8, {"avx2", "fma", "f16c"}},
    {"avx512bw", 8, {"avx512f"}},
    {"avx512dq", 8, {"avx512f"}},
    {"avx512vl", 8, {"avx512f"}},
    {"avx512vnni", 9, {"avx512f"}},
});

struct Level {
  int level;
  std::string_view cpus;
};

constexpr auto kLevels = std::to_array<Level>({
    {2, " x86-64 generic k8 core2 "},
    {4, " x86-64-v2 nehalem corei7 westmere silvermont goldmont "},
    {5, " sandybridge corei7-avx ivybridge core-avx-i "},
    {6,
     " x86-64-v3 haswell core-avx2 broadwell skylake alderlake raptorlake meteorlake znver1"
     " znver2 znver3 "},
    {8, " x86-64-v4 skylake-avx512 skx "},
    {9,
     " cascadelake cooperlake icelake-client icelake-server tigerlake rocketlake sapphirerapids"
     " emeraldrapids graniterapids znver4 znver5 "},
});

CpuFeatures features_of(std::string_view cpu) {
  const auto* found = std::ranges::find_if(kLevels, [&](const Level& level) {
    return level.cpus.find(concat(' ', cpu, ' ')) != std::string_view::npos;
  });
  if (found == kLevels.end()) {
    fail(ErrorKind::kValue, "unknown -mcpu '", cpu, "': expected native, x86-64, x86-64-v2, ",
         "x86-64-v3, x86-64-v4, or a name such as haswell, skylake-avx512 or znver3");
  }
  CpuFeatures features;
  for (const Extension& extension : kExtensions) {
    if (extension.level <= found->level) features.emplace(extension.name);
  }
  return features;
}

/// Extensions that Tenloom never generates are ignored, as is the baseline's removal.
void apply_attribute(CpuFeatures& features, std::string_view attribute) {
  if (!attribute.starts_with('+') && !attribute.starts_with('-')) {
    fail(ErrorKind::kValue, "expected -mattr items such as +avx2 or -fma, got '", attribute, "'");
  }
  const auto* found = std::ranges::find(kExtensions, attribute.substr(1), &Extension::name);
  if (found == kExtensions.end() || found == kExtensions.begin()) return;
  if (attribute[0] == '+') {
    features.emplace(found->name);
    for (const std::string_view need : found->needs) apply_attribute(features, concat('+', need));
    return;
  }
  features.erase(std::string(found->name));
  for (const Extension& other : kExtensions) {
    if (std::ranges::count(other.needs, found->name) > 0)
      apply_attribute(features, concat('-', other.name));
  }
}

}  // namespace

Gpu Gpu::from_options(DLDeviceType type, std::string architecture, int64_t max_threads,
                      int64_t shared_bytes) {
  const bool is_cuda = type == kDLCUDA;
  // What CUDA lets a kernel declare. OpenCL on a CPU has more, which would not travel.
  constexpr int64_t kMostThreads = 1024;
  constexpr int64_t kMostShared = 48 << 10;
  const Device first(type, 0);
  const gpu::Properties known = first.exists()
                                    ? gpu::driver_of(first).properties()
                                    : gpu::Properties{"", "8.0", is_cuda ? kMostThreads : 256,
                                                      is_cuda ? kMostShared : 32 << 10};
  if (is_cuda && architecture.empty()) std::erase(architecture = "sm_" + known.version, '.');
  if (is_cuda && (!architecture.starts_with("sm_") ||
                  architecture.find_first_not_of("0123456789af", 3) != std::string::npos)) {
    fail(ErrorKind::kValue, "expected an -arch such as sm_80, got '", architecture, "'");
  }
  if (max_threads < 0 || shared_bytes < 0)
    fail(ErrorKind::kValue, "a GPU's limits cannot be negative");
  return {type, is_cuda ? std::move(architecture) : "",
          max_threads > 0 ? max_threads : std::min(known.max_threads, kMostThreads),
          shared_bytes > 0 ? shared_bytes : std::min(known.shared_bytes, kMostShared)};
}

Target Target::host() { return {host_architecture(), host_features()}; }

Target Target::from_options(std::string_view triple, std::string_view cpu,
                            std::string_view attributes) {
  Target target = host();
  if (!triple.empty()) {
    target.architecture = triple.substr(0, triple.find('-'));
    if (target.architecture == "arm64") target.architecture = "aarch64";
    const bool is_linux = triple.find('-') == std::string_view::npos ||
                          triple.find("-linux") != std::string_view::npos;
    if (!is_linux || (target.architecture != "x86_64" && target.architecture != "aarch64")) {
      fail(ErrorKind::kValue, "unsupported -mtriple '", triple,
           "': expected x86_64 or aarch64 Linux");
    }
  }
  if (target.architecture == "aarch64") return {"aarch64", {"neon"}};
  if (!target.is_host() || (!cpu.empty() && cpu != "native")) {
    target.features = features_of(cpu.empty() ? "x86-64" : cpu);
  }
  while (!attributes.empty()) {
    const size_t comma = std::min(attributes.find(','), attributes.size());
    apply_attribute(target.features, attributes.substr(0, comma));
    attributes.remove_prefix(std::min(comma + 1, attributes.size()));
  }
  return target;
}

bool Target::runs_here() const {
  return is_host() && std::ranges::includes(host_features(), features);
}

int Target::vector_bytes() const {
  if (has("avx512f")) return 64;
  return has("avx") ? 32 : 16;
}

int Target::dot_pairs_lanes() const {
  if (has("avx512bw")) return 16;
  if (has("avx2")) return 8;
  return has("sse2") ? 4 : 0;
}

int Target::vector_registers() const { return has("avx512f") || has("neon") ? 32 : 16; }

}  // namespace tenloom::ir
