// Cheaper ways to a stage's values.
#pragma once

#include "autoschedule/machine.h"
#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// Where a map's whole row is divided by one float, multiplies by its reciprocal and corrects the
/// product. That is the same quotient, except that near underflow its last bit may differ.
void hoist_reciprocals(schedule::Nest& stage, const Machine& machine);

}  // namespace tenloom::autoschedule
