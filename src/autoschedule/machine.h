// The machine model: the figures of a CPU that the strategies' cost estimates use.
#pragma once

#include <cstdint>

#include "ir/nodes.h"
#include "ir/target.h"
#include "tenloom/dtype.h"

namespace tenloom::autoschedule {

/// All that the strategies know about a CPU.
struct Machine {
  static constexpr int kLineBytes = 64;
  static constexpr double kThirdLevelBytes = 16 << 20;  // A core's share of the last-level cache.

  ir::Target target;
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;
  int least_masked_bytes = INT_MAX;  // The narrowest element that masked loads support.
  int arithmetic_latency = 4;        // In cycles.
  int arithmetic_units = 2;          // Vector operations that start in each cycle.
  double load_rate = 1.5;            // Loads for each cycle that a loop sustains beside arithmetic.
  /// Whether the hardware's prefetching is left to follow a map's streams. Software prefetches gain
  /// on Ice Lake, and lose up to a fifth on Zen 4 and 5, in benchmarks/race.py.
  bool prefetches_across_pages = false;
  int64_t l2_bytes = int64_t{512} << 10;
  /// The bytes of a tile of fused stages, which is to stay in the first-level cache.
  int64_t row_tile_bytes = int64_t{24} << 10;
  /// The thread count for which plans are compared. Unless `has_one_core`, work is divided by the
  /// actual count at the call.
  int64_t threads = 1;
  bool has_one_core = false;

  // Percentages that `tune` varies. The last two bias a comparison, so that it tries the runner-up.
  int64_t shares_per_100_threads = 100;  // Scales the thread count that divides a contraction.
  int64_t reduction_percent = 100;       // Scales the estimated cycles of a plain reduction.
  int64_t fusion_percent = 100;          // Scales the estimated cycles of fused tiles.

  std::optional<ir::Gpu> gpu;  // If there is one, the GPU's strategies are used instead.

  /// The steps in a contraction's block of depth. This is also the length of a partial sum, and so
  /// does not follow the size of the cache.
  int64_t depth_block = 512;
  /// The most rows in a register tile. The addresses of more would not fit the general registers.
  int64_t tile_rows = 8;
  int64_t tile_vectors = 6;  // The most vectors in a row of a register tile.

  /// Caches and threads are this machine's only if the target is this very CPU.
  static Machine of(const ir::Target& target);

  /// A copy with its figures scaled by `percentages`, the attribute kTuning, which may be null.
  Machine tuned(const ir::NodeRef& percentages) const;
  static std::vector<std::string> tunable_figures();
  /// The machine as the code inside one thread's tile sees it.
  Machine one_core() const;

  /// The cycles to read `bytes` from the cache level that holds a working set of `footprint` bytes.
  /// Reads from the first level count as free.
  double cycles_to_read(double bytes, double footprint) const;

  bool masks_loads_of(DType dtype) const { return dtype.bytes() >= least_masked_bytes; }
  int lanes(int64_t element_bytes) const {
    return gpu ? 1 : static_cast<int>(vector_bytes / element_bytes);
  }
};

}  // namespace tenloom::autoschedule
