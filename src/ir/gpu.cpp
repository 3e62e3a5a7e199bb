#include "ir/gpu.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "runtime/gpu/driver.h"
#include "runtime/text.h"

namespace tenloom::ir {
namespace {

constexpr int64_t kMostThreads = 1024;

struct Generation {
  int capability;
  int64_t shared_kibibytes;
  int64_t processors;
};

// From the table of compute capabilities in CUDA's programming guide, with the processors of a
// common device. A cubin for sm_80 also runs on sm_86 and sm_89, and so keeps to their memory.
constexpr auto kGenerations = std::to_array<Generation>(
    {{0, 48, 56}, {70, 64, 80}, {80, 99, 108}, {90, 227, 132}, {100, 227, 148}, {110, 99, 128}});

Gpu named(const Gpu& given) {
  const int capability = given.capability();
  if (capability == 0)
    fail(ErrorKind::kValue, "expected an -arch such as sm_80, got '", given.architecture, "'");
  const Generation& generation =
      *std::find_if(kGenerations.rbegin(), kGenerations.rend(),
                    [&](const Generation& g) { return g.capability <= capability; });
  return {kDLCUDA, given.architecture, kMostThreads, generation.shared_kibibytes << 10,
          generation.processors};
}

Gpu defaults_for(const Gpu& given) {
  if (given.type == kDLCUDA && !given.architecture.empty()) return named(given);
  if (const Device first(given.type, 0); first.exists()) return Gpu::of(first);
  return given.type == kDLCUDA ? named({kDLCUDA, "sm_80"}) : Gpu{given.type, "", 256, 32 << 10, 64};
}

}  // namespace

Gpu Gpu::of(Device device) {
  const gpu::Properties known = gpu::driver_of(device).properties();
  Gpu gpu{device.type, "", std::min(known.max_threads, kMostThreads), known.shared_bytes,
          known.processors};
  if (device.type == kDLOpenCL) {
    // OpenCL on a CPU has more, which would not travel.
    gpu.shared_bytes = std::min<int64_t>(gpu.shared_bytes, 48 << 10);
    return gpu;
  }
  std::erase(gpu.architecture = "sm_" + known.version, '.');
  // Only this name gives Hopper's own instructions.
  if (gpu.architecture == "sm_90") gpu.architecture += 'a';
  return gpu;
}

Gpu Gpu::from_options(Gpu given) {
  if (std::min({given.max_threads, given.shared_bytes, given.processors}) < 0)
    fail(ErrorKind::kValue, "a GPU's limits cannot be negative");
  if (given.type != kDLOpenCL && given.max_threads > kMostThreads) {
    fail(ErrorKind::kValue, "-max_num_threads is ", given.max_threads,
         ", and no such GPU has blocks of more than ", kMostThreads);
  }
  const Gpu defaults = defaults_for(given);
  given.architecture = defaults.architecture;
  for (int64_t Gpu::* limit : {&Gpu::max_threads, &Gpu::shared_bytes, &Gpu::processors}) {
    if (given.*limit == 0) given.*limit = defaults.*limit;
  }
  return given;
}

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
