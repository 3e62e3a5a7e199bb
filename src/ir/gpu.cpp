// The limits of each generation of GPUs, and of the devices that are present.
#include "ir/gpu.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "runtime/gpu/driver.h"
#include "runtime/text.h"

namespace tenloom::ir {
namespace {

constexpr int64_t kMaxBlockThreads = 1024;

struct Generation {
  int first;  // The number of its first architecture.
  int64_t shared_kibibytes;
  int64_t processors;
  int64_t warp_size = kWarp;
  int64_t registers = 65536;  // Per multiprocessor.
};

// From the table of compute capabilities in CUDA's programming guide, with the multiprocessor count
// of a common device. A cubin for sm_80 also runs on sm_86 and sm_89, and so must fit their shared
// memory.
constexpr auto kNvidiaGenerations = std::to_array<Generation>(
    {{0, 48, 56}, {70, 64, 80}, {80, 99, 108}, {90, 227, 132}, {100, 227, 148}, {110, 99, 128}});

// From the table of GPU specifications in ROCm's manual. From gfx1000 on, HIP counts a pair of
// compute units as one processor.
constexpr auto kAmdGenerations = std::to_array<Generation>({
    {0x900, 64, 60, 64},
    {0x90a, 64, 104, 64, 131072},
    {0x90c, 64, 8, 64},
    {0x940, 64, 304, 64, 131072},
    {0x950, 160, 256, 64, 131072},
    {0x1000, 64, 48, 32, 131072},
});

/// 0x90a for "gfx90a". Zero if `architecture` is not the name of an AMD architecture.
int amd_number(std::string_view architecture) {
  constexpr std::string_view kPrefix = "gfx";
  if (!architecture.starts_with(kPrefix)) return 0;
  int number = 0;
  const char* end = architecture.data() + architecture.size();
  const auto parsed = std::from_chars(architecture.data() + kPrefix.size(), end, number, 16);
  return parsed.ptr == end && number >= kAmdGenerations[0].first ? number : 0;
}

/// An OpenCL GPU counts as the oldest NVIDIA generation.
const Generation& generation_of(const Gpu& gpu) {
  const bool is_amd = gpu.type == kDLROCM;
  const std::span all = is_amd ? std::span<const Generation>(kAmdGenerations) : kNvidiaGenerations;
  const int number = is_amd ? amd_number(gpu.architecture) : gpu.capability();
  if (number == 0 && gpu.type != kDLOpenCL) {
    fail(ErrorKind::kValue, "expected an -arch such as ", is_amd ? "gfx90a or gfx1100" : "sm_80",
         ", got '", gpu.architecture, "'");
  }
  const auto first_newer = std::ranges::upper_bound(all, number, {}, &Generation::first);
  return *(first_newer - 1);
}

Gpu limits_of_architecture(const Gpu& given) {
  const Generation& generation = generation_of(given);
  return {given.type, given.architecture, kMaxBlockThreads, generation.shared_kibibytes << 10,
          generation.processors};
}

Gpu defaults_for(const Gpu& given) {
  if (given.type != kDLOpenCL && !given.architecture.empty()) return limits_of_architecture(given);
  if (const Device first(given.type, 0); first.exists()) return Gpu::of(first);
  if (given.type == kDLOpenCL) return {given.type, "", 256, 32 << 10, 64};
  return limits_of_architecture({given.type, given.type == kDLROCM ? "gfx90a" : "sm_80"});
}

}  // namespace

Gpu Gpu::of(Device device) {
  const gpu::Properties known = gpu::driver_of(device).properties();
  Gpu gpu{device.type, "", std::min(known.max_threads, kMaxBlockThreads), known.shared_bytes,
          known.processors};
  if (device.type == kDLOpenCL) {
    // OpenCL on a CPU reports more, but code that relied on it would not be portable to a GPU.
    gpu.shared_bytes = std::min<int64_t>(gpu.shared_bytes, 48 << 10);
    return gpu;
  }
  if (device.type == kDLROCM) {
    gpu.architecture = known.version;
    return gpu;
  }
  gpu.architecture = "sm_" + known.version;
  std::erase(gpu.architecture, '.');
  // Only sm_90a enables the instructions that are specific to Hopper, such as wgmma.
  if (gpu.architecture == "sm_90") gpu.architecture += 'a';
  return gpu;
}

Gpu Gpu::from_options(Gpu given) {
  if (std::min({given.max_threads, given.shared_bytes, given.processors}) < 0)
    fail(ErrorKind::kValue, "a GPU's limits cannot be negative");
  if (given.type != kDLOpenCL && given.max_threads > kMaxBlockThreads) {
    fail(ErrorKind::kValue, "-max_num_threads is ", given.max_threads,
         ", and no such GPU has blocks of more than ", kMaxBlockThreads);
  }
  const Gpu defaults = defaults_for(given);
  given.architecture = defaults.architecture;
  for (int64_t Gpu::* limit : {&Gpu::max_threads, &Gpu::shared_bytes, &Gpu::processors}) {
    if (given.*limit == 0) given.*limit = defaults.*limit;
  }
  return given;
}

int64_t Gpu::warp_size() const { return generation_of(*this).warp_size; }

int64_t Gpu::registers_per_processor() const { return generation_of(*this).registers; }

int Gpu::capability() const {
  constexpr std::string_view kPrefix = "sm_";
  if (type != kDLCUDA || !architecture.starts_with(kPrefix)) return 0;
  int number = 0;
  const char* end = architecture.data() + architecture.size();
  const std::string_view suffix(
      std::from_chars(architecture.data() + kPrefix.size(), end, number).ptr, end);
  return suffix.empty() || suffix == "a" || suffix == "f" ? std::max(number, 0) : 0;
}

}  // namespace tenloom::ir
