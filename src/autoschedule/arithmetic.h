// Cheaper ways to a stage's values.
#pragma once

#include "autoschedule/machine.h"
#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// Where a map's whole row is divided by one float, multiplies by its reciprocal and corrects the
/// product. That is the same quotient, except that near underflow its last bit may differ.
void hoist_reciprocals(schedule::Nest& stage, const Machine& machine);

/// Makes a sum of products of short integers take two steps at once, with each pair of factors in
/// one int32, if the machine can multiply those. For a contraction, which pairs them as it packs.
void pair_short_products(schedule::Nest& stage, const Machine& machine);

}  // namespace tenloom::autoschedule
