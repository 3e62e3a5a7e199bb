// Automatic schedules for a GPU. As on a CPU, each strategy offers plans with their cycles, and the
// cheapest is applied through the primitives. Lowering then finds the barriers that bound loops
// need.
#pragma once

#include "autoschedule/autoschedule.h"
#include "ir/gpu.h"

namespace tenloom::autoschedule {

/// A kernel for each stage, or for a chain of them.
ir::Stmt schedule_for_gpu(const graph::Run& run, const Machine& machine, const ir::Gpu& gpu,
                          Notes* notes);

/// For any code. Its outermost independent loops go to the threads, unless somebody has bound some.
ir::Stmt bind_outer_loops(const ir::Stmt& code, const ir::Gpu& gpu);

}  // namespace tenloom::autoschedule
