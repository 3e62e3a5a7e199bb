// The strategy for reductions in which no operand is reused enough to be worth packing. The vector
// lanes run along whichever loop is cheapest: a reduction loop,
//
//     for i: for k: C[i] += A[i, k]   ->   parallel i:
//                                            for v: vectorized l: R[l] += A[i, v * lanes + l]
//                                            for l: C[i] += R[l]
//
// or the last spatial loop, of which a *strip* of several vectors takes each step together.
//
//     for j: for k: C[j] += A[k, j]   ->   parallel strip:
//                                            for k: for v in strip: vectorized l: R[v, l] += ...
//                                            for v in strip: vectorized l: C[...] = R[v, l]
#pragma once

#include <string>

#include "autoschedule/machine.h"
#include "schedule/schedule.h"

namespace tenloom::autoschedule {

/// Nothing here depends on the number of threads, and so no result does.
struct ReductionPlan {
  /// A spatial loop, or a reduction loop whose lanes are combined at the end. Null for scalars.
  ir::VarRef lane_loop;
  int lanes = 1;
  /// For a spatial lane loop: how many vectors of outputs take each step together.
  int64_t strip = 1;
  /// Unless null, the strip is a whole short row, and `adjacent_rows` iterations of this loop,
  /// which are contiguous in memory, take each step together.
  ir::VarRef adjacent_loop;
  int64_t adjacent_rows = 1;
  /// Memory delivers several streams faster than one. So this many rows, or this many steps of a
  /// strip, are read side by side.
  int64_t streams = 1;
  ir::VarRef stream_loop;
  bool prefetches = false;  // Whether each step prefetches its position in the next rows.
  /// Unless null, a short spatial loop that is unrolled inside each step, so that its iterations
  /// share the loads of the streams.
  ir::VarRef short_loop;
  /// For windows that overlap from row to row: this many rows take each step of `tap_loop`
  /// together, and so share their loads.
  int64_t rows = 1;
  ir::VarRef row_loop;
  ir::VarRef tap_loop;
  /// If not zero, the outputs are too few to divide among threads, so the reduction is split
  /// instead, into tasks of this many steps.
  int64_t steps_per_task = 0;
  /// Whether a float sum is added up in blocks, with a level of accumulators for each, which limits
  /// its rounding error.
  bool cascades = false;
  double cycles = 0;  // On one core.
};

ReductionPlan plan_reduction(const schedule::Nest& nest, const Machine& machine);
void apply(const ReductionPlan& plan, schedule::Schedule& s, const std::string& block,
           const Machine& machine);

}  // namespace tenloom::autoschedule
