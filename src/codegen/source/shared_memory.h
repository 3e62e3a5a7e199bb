// Assigns each of a kernel's shared buffers an offset in one pool.
#pragma once

#include <vector>

#include "lower/gpu/split.h"

namespace tenloom::codegen {

struct SharedMemory {
  std::vector<std::pair<ir::BufferRef, int64_t>> offsets;
  int64_t bytes = 0;

  /// Buffers whose scopes do not overlap share their bytes only in a cooperative kernel, whose
  /// strategy has put a barrier between them.
  static SharedMemory of(const lower::DeviceFunction& kernel);
};

}  // namespace tenloom::codegen
