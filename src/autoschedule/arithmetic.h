// Strength reduction of a division by a value that is invariant in the innermost loop.
//
//     for j: Y[j] = X[j] / s   ->   for j: q = X[j] * (1 / s)
//                                          Y[j] = q + (X[j] - q * s) * (1 / s)
#pragma once

#include "autoschedule/machine.h"
#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// Where a map divides a whole row by one float, multiplies by the reciprocal and corrects the
/// product with fused multiply-adds. The quotient is the same, except that near underflow its last
/// bit may differ.
void hoist_reciprocals(schedule::Nest& stage, const Machine& machine);

}  // namespace tenloom::autoschedule
