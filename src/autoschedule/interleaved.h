// Maps over interleaved data, which comes in short groups: colours, complex numbers, pairs that are
// rotated. The loop over a group's members is unrolled, so that vectors run across the groups, and
// shuffles deinterleave the data.
//
//     for p: for c in 3: Y[p, c] = f(X[p, c])   ->   for p: Y[p, 0] = f(X[p, 0])
//                                                           Y[p, 1] = f(X[p, 1])
//                                                           Y[p, 2] = f(X[p, 2])
#pragma once

#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// The stage with a store for each member of a group. Groups that are too long to shuffle get a
/// loop of their own instead. Nothing if the stage has no groups, or too few.
std::optional<schedule::Nest> unroll_groups(schedule::Nest stage);

struct PeeledGroup {
  schedule::Nest body;  // The whole groups of each row.
  schedule::Nest tail;  // The partial group at its end.
};

/// Nothing unless each row of the stage ends in a partial group.
std::optional<PeeledGroup> peel_last_group(const schedule::Nest& stage);

}  // namespace tenloom::autoschedule
