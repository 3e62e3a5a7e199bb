// Narrows the scope and the size of the temporaries in a function that a user has scheduled.
//
//     allocate T[m, n]:          for i in m:                  for i in m:
//       for i in m:                allocate T[m, n]:            allocate T[1, n]:
//         for j: T[i, j] = ...  ->   for j: T[i, j] = ...  ->     for j: T[0, j] = ...
//         for j: use(T[i, j])        for j: use(T[i, j])          for j: use(T[0, j])
#pragma once

#include "ir/nodes.h"

namespace tenloom::lower {

/// Moves each allocation into the loops that carry no value in it from one iteration to another.
ir::PrimFuncRef sink_buffers(const ir::PrimFuncRef& func);

/// Shrinks each allocation inside a loop to the box that is touched there.
ir::PrimFuncRef compact_buffers(const ir::PrimFuncRef& func);

}  // namespace tenloom::lower
