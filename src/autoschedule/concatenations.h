// Cuts a concatenation of many pieces into maps of a few pieces each. In one loop, every point
// would search all the pieces for its own, and LLVM would take quadratic time over their addresses.
//
//     for i in n: Y[i] = if i < c: A(i) else: B(i)   ->   for i in c: Y[i] = A(i)
//                                                         for i in n - c: Y[c + i] = B(c + i)
#pragma once

#include <vector>

#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// Maps over ranges of one loop, which together do the work of `map`. Empty unless it chooses among
/// many pieces along that loop.
std::vector<schedule::Nest> split_concatenation(const schedule::Nest& map);

}  // namespace tenloom::autoschedule
