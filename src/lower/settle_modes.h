// The pass that makes the loop modes of a user's schedule safe for a CPU.
//
//     parallel i: A[i + 1] = A[i]   ->   for i: A[i + 1] = A[i]
//     vectorized i in n: S(i)       ->   for p in ceil(n / 32): vectorized l in 32:
//                                          if p * 32 + l < n: S(p * 32 + l)
#pragma once

#include "ir/nodes.h"

namespace tenloom::lower {

/// Treats the modes that a user gave to loops as hints. A loop stays parallel or vectorized only if
/// its iterations are independent, and a long vectorized loop is split. A loop bound to a GPU's
/// blocks becomes parallel on the same condition, and one bound to its threads becomes serial.
ir::PrimFuncRef settle_modes(const ir::PrimFuncRef& func);

}  // namespace tenloom::lower
