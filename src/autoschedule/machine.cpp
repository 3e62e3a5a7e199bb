#include "autoschedule/machine.h"

#include <algorithm>
#include <array>
#include <fstream>

#include "tenloom/threads.h"

#include "ir/traverse.h"
#include "runtime/cpu.h"

namespace tenloom::autoschedule {
namespace {

/// The size of this machine's second-level cache, or zero if the system does not say.
int64_t host_l2_bytes() {
  int64_t kibibytes = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index2/size") >> kibibytes;
  return kibibytes << 10;
}

struct Figure {
  std::string_view name;
  int64_t Machine::* member;
};
constexpr auto kFigures = std::to_array<Figure>({{"l2_bytes", &Machine::l2_bytes},
                                                 {"row_tile_bytes", &Machine::row_tile_bytes},
                                                 {"threads", &Machine::shares_per_100_threads},
                                                 {"reduction_cycles", &Machine::reduction_percent},
                                                 {"fusion_cycles", &Machine::fusion_percent},
                                                 {"depth_block", &Machine::depth_block},
                                                 {"tile_rows", &Machine::tile_rows},
                                                 {"tile_vectors", &Machine::tile_vectors}});

}  // namespace

std::vector<std::string> Machine::tunable_figures() {
  return ir::transformed(kFigures, [](const Figure& figure) { return std::string(figure.name); });
}

Machine Machine::tuned(const ir::NodeRef& percentages) const {
  constexpr int64_t kMaxPercent = 6400;
  Machine machine = *this;
  ir::for_each<ir::Attribute>(percentages, [&](const ir::Attribute& setting) {
    const auto figure = std::ranges::find(kFigures, setting.key, &Figure::name);
    const auto* percent = setting.value.as<ir::IntImm>();
    if (figure == kFigures.end() || !percent) return;
    int64_t& value = machine.*figure->member;
    value = std::max<int64_t>(value * std::clamp<int64_t>(percent->value, 1, kMaxPercent) / 100, 1);
  });
  return machine;
}

Machine Machine::one_core() const {
  Machine machine = *this;
  machine.threads = 1;
  machine.has_one_core = true;
  return machine;
}

double Machine::cycles_to_read(double bytes, double footprint) const {
  // The size of the first level, and the sustained bytes for each cycle of the next two, from
  // Intel's optimization manual for Skylake servers, rounded down. Later cores and AMD's reach at
  // least that.
  constexpr double kFirstLevelBytes = 32 << 10;
  constexpr double kSecondLevelRate = 32;
  constexpr double kThirdLevelRate = 12;
  // The bytes for each cycle that a core gets from memory in benchmarks/narrow.py.
  constexpr double kMemoryRate = 5;
  if (footprint <= kFirstLevelBytes) return 0;
  if (footprint > kThirdLevelBytes) return bytes / kMemoryRate;
  return bytes / (footprint <= static_cast<double>(l2_bytes) ? kSecondLevelRate : kThirdLevelRate);
}

Machine Machine::of(const ir::Target& target) {
  constexpr int kThreadsElsewhere = 4;  // Assumed for a target that is not this machine.
  // A larger second level is shared between cores.
  constexpr int64_t kMaxPrivateCache = int64_t{2} << 20;
  static const int64_t l2_bytes = host_l2_bytes();

  Machine machine;
  machine.target = target;
  machine.gpu = target.gpu;
  machine.vector_bytes = target.vector_bytes();
  machine.vector_registers = target.vector_registers();
  machine.has_fma = target.has_fma();
  machine.least_masked_bytes = target.least_masked_bytes();
  const bool is_here = target.is_host() && target.features == ir::Target::host().features;
  machine.threads = is_here ? num_threads() : kThreadsElsewhere;
  machine.prefetches_across_pages = is_here && !host_is_intel();
  if (is_here && l2_bytes > 0) machine.l2_bytes = std::min(l2_bytes, kMaxPrivateCache);
  return machine;
}

}  // namespace tenloom::autoschedule
