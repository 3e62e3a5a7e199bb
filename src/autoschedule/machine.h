#pragma once

#include <cstdint>

#include "ir/nodes.h"
#include "ir/target.h"
#include "tenloom/dtype.h"

namespace tenloom::autoschedule {

/// All that the strategies know about a CPU.
struct Machine {
  static constexpr int kLineBytes = 64;
  static constexpr double kThirdLevelBytes = 16 << 20;  // A core's share.

  ir::Target target;
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;
  int least_masked_bytes = INT_MAX;
  int arithmetic_latency = 4;  // In cycles.
  int arithmetic_units = 2;    // Vector operations that start in each cycle.
  double load_rate = 1.5;      // That a loop keeps up beside its arithmetic.
  /// Asking for a map's streams gains on Ice Lake, and loses up to a fifth on Zen 4 and 5, in
  /// benchmarks/race.py.
  bool prefetches_across_pages = false;
  int64_t l2_bytes = int64_t{512} << 10;
  int64_t row_tile_bytes = int64_t{24} << 10;  // Of a chain of stages, in the first-level cache.
  /// What the plans are chosen for. Unless `has_one_core`, work is divided by the count at the
  /// call.
  int64_t threads = 1;
  bool has_one_core = false;
  int64_t shares_per_100_threads = 100;
  int64_t reduction_percent = 100;  // Of a plain reduction's cycles. Tuning tries the runner-up so.
  int64_t fusion_percent = 100;     // Of the cycles of stages in tiles, to the same end.
  std::optional<ir::Gpu> gpu;       // With one, its own strategies take over.
  // Of a contraction. The depth is also the length of a partial sum, and so does not follow the
  // cache. Beyond so many rows, their addresses no longer fit in the general registers.
  int64_t depth_block = 512;
  int64_t tile_rows = 8;
  int64_t tile_vectors = 6;

  /// Caches and threads are this machine's only if the target is this very CPU.
  static Machine of(const ir::Target& target);

  /// With the figures scaled that the attribute kTuning names. `percentages` may be null.
  Machine tuned(const ir::NodeRef& percentages) const;
  static std::vector<std::string> tunable_figures();
  /// As the code inside a tile sees it.
  Machine one_core() const;

  /// To read so many bytes, over and over, from data of `footprint` bytes.
  double cycles_to_read(double bytes, double footprint) const;

  bool masks_loads_of(DType dtype) const { return dtype.bytes() >= least_masked_bytes; }
  int lanes(int64_t element_bytes) const {
    return gpu ? 1 : static_cast<int>(vector_bytes / element_bytes);
  }
};

}  // namespace tenloom::autoschedule
