// Whether a reducer is associative or commutative, which decides how its reduction may be
// reordered.
#pragma once

#include "ir/nodes.h"

namespace tenloom::schedule {

/// How far the steps of a reduction may be rearranged.
enum class Algebra : uint8_t {
  kOrdered,      // The steps must run in their original order.
  kAssociative,  // Runs of steps may be reduced separately, and their results combined in order.
  kCommutative,  // Their results may also be combined in any order.
};

/// A user's reducer is classified by random testing on finite numbers, which include ties, both
/// signs, and values near its constants. One that cannot be evaluated at compile time is kOrdered.
Algebra algebra_of(const ir::Reducer& reducer);

}  // namespace tenloom::schedule
