#pragma once

#include <cstdint>

#include "ir/target.h"
#include "tenloom/dtype.h"

namespace tenloom::autoschedule {

/// All that the strategies know about a CPU.
struct Machine {
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;
  bool has_masked_loads = false;
  int arithmetic_latency = 4;  // In cycles.
  int arithmetic_units = 2;    // Vector operations that start in each cycle.
  int load_units = 2;
  int64_t l2_bytes = int64_t{512} << 10;
  int threads = 1;

  /// Caches and threads are this machine's if the target is of its architecture.
  static Machine of(const ir::Target& target);

  int lanes(int64_t element_bytes) const { return static_cast<int>(vector_bytes / element_bytes); }
};

}  // namespace tenloom::autoschedule
