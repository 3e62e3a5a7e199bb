// What the strategies of every device ask of a stage.
#pragma once

#include "autoschedule/autoschedule.h"
#include "ir/function_ref.h"
#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// Whether the strategies apply: some points, no calls out, and assignments or one combination.
bool is_usual(const schedule::Nest& stage);

/// Null unless the stage's condition lets one sweep do the work of a search for each output.
ir::Stmt as_sweep(const schedule::Nest& stage, const Machine& machine, Notes* notes,
                  ir::FunctionRef<ir::Stmt(schedule::Nest)> schedule_map);

/// `code` with an allocation for each buffer that it uses and that is not `outside`.
ir::Stmt with_temporaries(const ir::Stmt& code, const ir::Buffers& outside);

}  // namespace tenloom::autoschedule
