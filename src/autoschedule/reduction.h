// The strategy for reductions in which no operand is reused enough to be worth packing.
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
  /// Unless null, the strip is a whole short row, and so many rows that follow it in memory take
  /// each step with it.
  ir::VarRef adjacent_loop;
  int64_t adjacent_rows = 1;
  /// Memory delivers several streams faster than one. So this many rows, or this many steps of a
  /// strip, are read side by side.
  int64_t streams = 1;
  ir::VarRef stream_loop;
  bool prefetches = false;  // Whether each step asks for its place in the rows that come next.
  /// Unless null, a spatial loop of a few iterations, which take each step of the streams together.
  ir::VarRef short_loop;
  /// For windows that overlap from row to row: this many rows take each step of `tap_loop`
  /// together, and so share their loads.
  int64_t rows = 1;
  ir::VarRef row_loop;
  ir::VarRef tap_loop;
  /// If not zero, outputs are too few to share out, and threads take this many steps each.
  int64_t steps_per_task = 0;
  /// Whether partial sums are kept short, for accuracy.
  bool cascades = false;
  double cycles = 0;  // On one core.
};

ReductionPlan plan_reduction(const schedule::Nest& nest, const Machine& machine);
void apply(const ReductionPlan& plan, schedule::Schedule& s, const std::string& block,
           const Machine& machine);

}  // namespace tenloom::autoschedule
