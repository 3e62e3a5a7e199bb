#pragma once

#include <cstdint>

namespace tenloom {

inline constexpr int kMaxThreads = 256;

/// Runs the iterations from `begin` up to `end`. Returns 0, or records a failure and returns -1.
using ParallelTask = int32_t (*)(void* closure, int64_t begin, int64_t end);

/// Shares the iterations from 0 up to `extent` between the caller and the workers. If one fails,
/// the rest are skipped and its failure becomes the caller's. The caller runs them all if they
/// are too little work, or while the pool is busy with an enclosing loop or another caller's.
int32_t parallel_for(ParallelTask task, void* closure, int64_t extent,
                     int64_t cycles_each) noexcept;

}  // namespace tenloom
