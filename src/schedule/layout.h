#pragma once

#include <vector>

#include "ir/nodes.h"

namespace tenloom::schedule {

/// The axes of a tensor as they lie in memory, outermost first.
using AxisOrder = std::vector<int>;

/// The same computation on parameters whose axes are in these orders: axis `d` of a new parameter
/// is axis `order[d]` of the old. A parameter with no order stays as it is.
ir::PrimFuncRef permute_parameters(const ir::PrimFuncRef& func,
                                   const std::vector<AxisOrder>& orders);

}  // namespace tenloom::schedule
