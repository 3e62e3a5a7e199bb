// Reductions that are split into two stages before they are scheduled.
#pragma once

#include "graph/run.h"

namespace tenloom::autoschedule {

/// Makes each float16 or bfloat16 sum a float32 sum, and a stage that rounds it.
void widen_half_sums(graph::Run& run);

/// A reduction of an earlier stage's result to one value goes by way of one for each row, which can
/// join that stage.
void total_by_rows(graph::Run& run);

/// A reduction over short groups that lie side by side, as a group norm's channels do when they are
/// last, goes by way of one for each member, whose vectors are whole.
void total_by_members(graph::Run& run);

}  // namespace tenloom::autoschedule
