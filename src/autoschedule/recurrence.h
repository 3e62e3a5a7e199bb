// The strategy for a loop of maps whose leading axes do not mix, as the channels of a scan do not.
// Each piece of those axes takes all its steps on one thread, with its state in the first-level
// cache, and the threads do not meet at every step.
//
//     for t: parallel c: S[t, c] = f(S[t - 1, c])   ->   parallel piece: for t: for c in piece: ...
#pragma once

#include "autoschedule/autoschedule.h"

namespace tenloom::autoschedule {

/// Null for any other loop.
ir::Stmt schedule_recurrence(const graph::Repeat& loop, const Machine& machine, Notes* notes);

}  // namespace tenloom::autoschedule
