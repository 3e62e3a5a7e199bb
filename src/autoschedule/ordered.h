// The strategy for a stage whose points may write the same element, as a scatter's do. The loops
// that carry a dependence stay serial. The loops outside them run in parallel, and the innermost is
// vectorized if it carries none.
//
//     for b: for k: for j: C[b, e(k), j] += v   ->   parallel b: for k: vectorized j: ...
#pragma once

#include "autoschedule/autoschedule.h"

namespace tenloom::autoschedule {

/// Returns `code` as it is unless it is such a stage.
ir::Stmt schedule_in_order(const ir::Stmt& code, const Machine& machine, Notes* notes);

}  // namespace tenloom::autoschedule
