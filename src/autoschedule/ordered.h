// The strategy for a stage whose points may write the same element, as a scatter's do. The loops
// along which they can meet stay in order. Those before them go to threads, and the last to lanes.
//
//     for b: for k: for j: C[b, e(k), j] += v   ->   parallel b: for k: vectorized j: ...
#pragma once

#include "autoschedule/autoschedule.h"

namespace tenloom::autoschedule {

/// Any other code stays as it is.
ir::Stmt schedule_in_order(const ir::Stmt& code, const Machine& machine, Notes* notes);

}  // namespace tenloom::autoschedule
