// The strategy for reductions in which each output takes one more term than its neighbour.
//
//     for i: for k: if k <= i: C[i] += v(k)   ->   for i: total += v(i); C[i] = total
#pragma once

#include "autoschedule/sweep.h"

namespace tenloom::autoschedule {

/// Output `i` of `loop` combines the terms up to `i + lead` of `steps`. In a plan that runs
/// backward, both are counted from the end.
struct RunningPlan {
  ir::Loop loop;
  ir::Loop steps;
  ir::Expr lead;
  bool runs_backward = false;
  ConditionalStep step;  // The step, without the guard that ties the terms to the output.
};

std::optional<RunningPlan> plan_running(const schedule::Nest& stage);
ir::Stmt apply(const RunningPlan& plan, const schedule::Nest& stage, const Machine& machine);

}  // namespace tenloom::autoschedule
