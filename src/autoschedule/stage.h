// Tests and steps on a stage that the strategies for CPUs and GPUs share.
#pragma once

#include "autoschedule/autoschedule.h"
#include "ir/function_ref.h"
#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// Whether the strategies apply to the stage. It must have no empty loop, no side effects and no
/// vector values, and its body must be stores or one reduction step.
bool is_schedulable(const schedule::Nest& stage);

bool has_empty_loop(const schedule::Nest& stage);

/// Schedules the stage as a scatter or as a running total (`sweep.h`). Null if it is neither.
ir::Stmt as_sweep(const schedule::Nest& stage, const Machine& machine, Notes* notes,
                  ir::FunctionRef<ir::Stmt(schedule::Nest)> schedule_map);

/// `code` with an allocation for each buffer that it uses and that is not `outside`.
ir::Stmt with_temporaries(const ir::Stmt& code, const ir::Buffers& outside);

}  // namespace tenloom::autoschedule
