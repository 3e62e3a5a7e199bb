#pragma once

#include "ir/nodes.h"

namespace tenloom::schedule {

/// How far the steps of a reduction may be rearranged.
enum class Algebra : uint8_t {
  kOrdered,
  kAssociative,  // Runs of steps may be reduced apart, from the identity, and then combined in
                 // order.
  kCommutative,  // Also in any order.
};

/// A user's reducer is tried on finite numbers: ties, both signs, and those around its constants.
/// One that cannot be worked out at compile time is ordered.
Algebra algebra_of(const ir::Reducer& reducer);

}  // namespace tenloom::schedule
