// The strategy for a loop whose stages all work point by point, as a fractal's or Newton's method's
// do. Each piece of the arrays takes all its rounds while it is in the cache, and stops at a round
// that changes nothing, since no later one would.
//
//     for t: for i: A[i] = f(A[i])   ->   parallel piece: for t: if moved: for i in piece: ...
#pragma once

#include "autoschedule/autoschedule.h"

namespace tenloom::autoschedule {

/// Null for any other loop.
ir::Stmt schedule_iterated(const graph::Repeat& loop, const Machine& machine, Notes* notes);

}  // namespace tenloom::autoschedule
