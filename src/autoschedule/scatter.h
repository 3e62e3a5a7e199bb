// The strategy for reductions in which each term names its output, as in a histogram or the
// gradient of a gather.
//
//     for i: for k: if i == e(k): C[i] += v   ->   for i: C[i] = 0
//                                                  for k: if 0 <= e(k) < n: C[e(k)] += v
#pragma once

#include "autoschedule/sweep.h"

namespace tenloom::autoschedule {

struct ScatterPlan {
  ir::Vars named_loops;  // The spatial loops whose values each term gives.
  ConditionalStep step;  // The step, with those values substituted for the loops.
  ir::Exprs indices;     // The subscripts of the output that a term goes to.
  DType totals;          // The accumulators' type, which is wider where an output gets many terms.
};

std::optional<ScatterPlan> plan_scatter(const schedule::Nest& stage);

/// `schedule_map` schedules the stages that start and finish the totals.
ir::Stmt apply(const ScatterPlan& plan, const schedule::Nest& stage, const Machine& machine,
               ir::FunctionRef<ir::Stmt(schedule::Nest)> schedule_map);

}  // namespace tenloom::autoschedule
