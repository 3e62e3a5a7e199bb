// Permuting the axes of a function's parameters.
#pragma once

#include <vector>

#include "ir/nodes.h"

namespace tenloom::schedule {

/// The axes of a tensor in memory order, outermost first.
using AxisOrder = std::vector<int>;

/// The same computation on parameters whose axes are in these orders: axis `d` of a new parameter
/// is axis `order[d]` of the old. A parameter with an empty order stays as it is.
///
///     A: (m, n); S(A[i, j])   ->   A: (n, m); S(A[j, i])
ir::PrimFuncRef permute_parameters(const ir::PrimFuncRef& func,
                                   const std::vector<AxisOrder>& orders);

}  // namespace tenloom::schedule
