// The GPU strategy for reductions. Several threads share the steps of one output, and so do several
// blocks where outputs are few.
//
//     for i: for k: B[i] += A[i, k]   ->   for block: for part:                 blockIdx
//                                            for output: for thread:            threadIdx
//                                              for chunk: for step: for lane:   in registers
//                                                P[i, part] += A[i, k]
//                                          for i: for part: B[i] += P[i, part]  a second kernel
#pragma once

#include "ir/gpu.h"
#include "schedule/schedule.h"

namespace tenloom::autoschedule {

struct GpuReductionPlan {
  int64_t outputs_per_block = 1;
  int64_t threads_per_output = 1;  // Within one block.
  /// Whether threadIdx.x runs over the threads of one output. Otherwise it runs over the outputs.
  bool reduces_along_x = true;
  int64_t parts = 1;  // The blocks that share the same outputs.
  int64_t width = 1;  // The consecutive steps that a thread loads as one vector.
  double cycles = 0;
};

/// Whether threads may share the stage's steps in any order.
bool is_order_free(const schedule::Nest& stage);

/// `loops`, which are some of the stage's, reordered so that the one along which its largest input
/// is contiguous comes last.
ir::Loops contiguous_last(ir::Loops loops, const schedule::Nest& stage);

GpuReductionPlan plan_gpu_reduction(const schedule::Nest& stage, const ir::Gpu& gpu);

std::string explain(const GpuReductionPlan& plan, const schedule::Nest& stage);

void apply(const GpuReductionPlan& plan, schedule::Schedule& s, const std::string& block,
           const ir::Gpu& gpu);

/// Shares the block's reduction steps among `threads_per_output` threads along x, in runs of
/// `width`. The block must be order-free, and the caller binds its outputs.
void share_steps_among(schedule::Schedule& s, const std::string& block, int64_t threads_per_output,
                       int64_t width);

}  // namespace tenloom::autoschedule
