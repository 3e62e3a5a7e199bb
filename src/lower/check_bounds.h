// The pass that makes every access of a buffer safe, at compile time, at the call or at run time.
//
//     for i in n: B[i] = A[i + 1]   ->   unchanged, and the call requires n + 1 <= len(A)
//     for i in n: B[i] = A[I[i]]    ->   for i in n: B[i] = A[check_index(I[i], len(A))]
#pragma once

#include "ir/nodes.h"

namespace tenloom::lower {

/// Makes a function unable to touch memory out of bounds. A subscript that is provably wrong
/// throws an IndexError; one that depends only on sizes becomes a requirement of the call; and
/// whatever else cannot be proved is checked as it runs. This comes before scheduling, while
/// subscripts are at their simplest.
ir::PrimFuncRef check_bounds(const ir::PrimFuncRef& func);

}  // namespace tenloom::lower
