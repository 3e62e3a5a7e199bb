// Automatic schedules for a GPU. As on a CPU, each strategy offers plans with their cycles, and the
// cheapest is applied through the primitives. Lowering then finds the barriers that bound loops
// need.
#pragma once

#include "autoschedule/autoschedule.h"
#include "ir/gpu.h"

namespace tenloom::autoschedule {

/// Schedules a run as one kernel for each stage, or for each chain of fused stages.
ir::Stmt schedule_for_gpu(const graph::Run& run, const Machine& machine, const ir::Gpu& gpu,
                          Notes* notes);

/// Schedules any code, by binding its outermost independent loops to threads. Loops that are
/// already bound stay as they are.
ir::Stmt bind_outer_loops(const ir::Stmt& code, const ir::Gpu& gpu);

/// Whether any loop in `code` is bound to a thread axis.
bool has_bound_loop(const ir::Stmt& code);

}  // namespace tenloom::autoschedule
