// Index-set splitting for an innermost loop of vector code that has a fast path, such as a
// stencil's interior or the vectors before a masked tail. Once the fast path is taken, a loop of
// its own runs all the iterations that are sure to take it too. That loop tests nothing, and shares
// no registers with the slow path.
//
//     for v in n:                          v = 0
//       if 1 <= v and v < m: A(v)    ->    while v < n:
//       else: B(v)                           if 1 <= v and v < m: for v up to min(n, m): A(v)
//                                            else: B(v); v += 1
//
// The IR has no loop that skips ahead, so this file only finds the parts, and the emitter joins
// them.
#pragma once

#include <optional>

#include "ir/nodes.h"

namespace tenloom::lower {

struct SteadyState {
  ir::Expr condition;
  /// For how many iterations the condition is sure to hold, from one in which it does. Null if it
  /// holds to the end of the loop.
  ir::Expr trips;
  ir::Stmt fast;
  ir::Stmt slow;
};

/// `loop` must be lowered.
std::optional<SteadyState> steady_state_of(const ir::For& loop);

}  // namespace tenloom::lower
