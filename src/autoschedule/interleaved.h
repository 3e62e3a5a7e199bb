// Maps over data that comes in short groups: colours, complex numbers, pairs that are rotated.
#pragma once

#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// The stage with a store for each member of a group, and no loop over those, so that its vectors
/// run across groups. Shuffles then take the data apart and put it together. Longer groups get a
/// loop of their own instead. Nothing if it has no groups, or too few.
std::optional<schedule::Nest> by_members(schedule::Nest stage);

/// Where the last group of each row is not whole: the stage on all the others, and on that one.
std::optional<std::pair<schedule::Nest, schedule::Nest>> without_last_group(
    const schedule::Nest& stage);

}  // namespace tenloom::autoschedule
