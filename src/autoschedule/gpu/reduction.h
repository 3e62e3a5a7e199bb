// A reduction on a GPU. Threads share the steps of an output, and so do blocks where outputs are
// few.
//
//     for i: for k: B[i] += A[i, k]   ->   for block: for part:                 blockIdx
//                                            for owner: for sharer:             threadIdx
//                                              for chunk: for step: for lane:   in registers
//                                                P[i, part] += A[i, k]
//                                          for i: for part: B[i] += P[i, part]  a second kernel
#pragma once

#include "ir/gpu.h"
#include "schedule/schedule.h"

namespace tenloom::autoschedule {

struct GpuReductionPlan {
  int64_t owners = 1;                  // The outputs of a block.
  int64_t sharers = 1;                 // The threads of a block that have the same output.
  bool sharers_are_neighbours = true;  // Otherwise the owners are.
  int64_t parts = 1;                   // The blocks that have the same outputs.
  int64_t width = 1;                   // Of a run of steps.
  double cycles = 0;
};

/// Whether threads may share the stage's steps in any order.
bool is_order_free(const schedule::Nest& stage);

/// Of the stage's `loops`, that comes last along which its largest input is dense.
ir::Loops dense_last(ir::Loops loops, const schedule::Nest& stage);

GpuReductionPlan plan_gpu_reduction(const schedule::Nest& stage, const ir::Gpu& gpu);

std::string explain(const GpuReductionPlan& plan, const schedule::Nest& stage);

void apply(const GpuReductionPlan& plan, schedule::Schedule& s, const std::string& block,
           const ir::Gpu& gpu);

/// For an order-free block whose outputs are already a block's own: `sharers` threads along x take
/// its steps in runs of `width`.
void share_steps_among(schedule::Schedule& s, const std::string& block, int64_t sharers,
                       int64_t width);

}  // namespace tenloom::autoschedule
