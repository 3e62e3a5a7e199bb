// The strategy for a loop of maps that carries no dependence across their leading axes, such as the
// channels of a scan. Each piece of those axes takes all its steps on one thread, with its state in
// the first-level cache, so threads need no barrier at each step. The stages that read the states
// follow in the same piece, while the states are in that thread's cache.
//
//     for t: parallel c: S[t, c] = f(S[t - 1, c])        parallel piece:
//     parallel t: for c: Y[t, c] = g(S[t, c])       ->     for t: for c in piece: S[t, c] = ...
//                                                          for t: for c in piece: Y[t, c] = ...
#pragma once

#include "autoschedule/autoschedule.h"

namespace tenloom::autoschedule {

/// Schedules each such loop among the region's own steps. `outside` outlive the region.
void schedule_recurrences(graph::Region& region, const ir::Buffers& outside, const Machine& machine,
                          Notes* notes);

}  // namespace tenloom::autoschedule
