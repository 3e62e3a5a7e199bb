// The strategy for reductions in which each output takes one more term than its neighbour.
//
//     for i: for k: if k <= i: C[i] += v(k)   ->   for i: total += v(i); C[i] = total
#pragma once

#include "autoschedule/sweep.h"

namespace tenloom::autoschedule {

/// Output `i` of `loop` has the terms up to `i + lead` of `steps`, both counted from the end if it
/// runs backward.
struct RunningPlan {
  ir::Loop loop;
  ir::Loop steps;
  ir::Expr lead;
  bool runs_backward = false;
  ConditionalStep step;  // Without the guard that says so.
};

std::optional<RunningPlan> plan_running(const schedule::Nest& stage);
ir::Stmt apply(const RunningPlan& plan, const schedule::Nest& stage, const Machine& machine);

}  // namespace tenloom::autoschedule
