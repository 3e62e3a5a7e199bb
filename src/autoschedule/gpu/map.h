// The GPU strategy for a stage without a reduction. Each thread computes a *run* of consecutive
// points, which it can load and store as a vector.
//
//     for i: for j: B[i, j] = f(A[i, j])   ->   for block: for thread: for lane: ...
//
// Or, where an input is transposed, a block has a square tile that goes through shared memory, so
// that its reads and its writes are both coalesced.
//
//     for i: for j: B[i, j] = f(A[j, i])   ->   for block: for j: for i: T[j, i] = A[j, i]
//                                                          for i: for j: B[i, j] = f(T[j, i])
#pragma once

#include "ir/gpu.h"
#include "schedule/schedule.h"

namespace tenloom::autoschedule {

struct GpuMapPlan {
  int64_t threads = 1;  // Per block.
  int64_t width = 1;    // The points in a run.
  /// The loop along which a transposed input is contiguous. Null unless the plan uses tiles.
  ir::VarRef tile_row = nullptr;
  double cycles = 0;
};

GpuMapPlan plan_gpu_map(const schedule::Nest& stage, const ir::Gpu& gpu);

std::string explain(const GpuMapPlan& plan, const schedule::Nest& stage);

void apply(const GpuMapPlan& plan, schedule::Schedule& s, const std::string& block);

}  // namespace tenloom::autoschedule
