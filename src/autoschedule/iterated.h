// The strategy for a loop whose stages are all elementwise, as a fractal's or Newton's method's
// are. Each piece of the arrays takes all the loop's iterations (*rounds*) while it is in the
// cache, and stops at a fixed point: after a round that changes nothing, no later one would.
//
//     for t: for i: A[i] = f(A[i])   ->   parallel piece: for t: if changed: for i in piece: ...
#pragma once

#include "autoschedule/autoschedule.h"

namespace tenloom::autoschedule {

/// Null for any other loop.
ir::Stmt schedule_iterated(const graph::Repeat& loop, const Machine& machine, Notes* notes);

}  // namespace tenloom::autoschedule
