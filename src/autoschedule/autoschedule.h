#pragma once

#include "autoschedule/machine.h"
#include "ir/nodes.h"

namespace tenloom::autoschedule {

/// Schedules a function that is a sequence of unscheduled stages, from the structure of their
/// accesses and the machine model alone. Any other function is returned as it is.
ir::PrimFuncRef autoschedule(const ir::PrimFuncRef& func, const Machine& machine);

}  // namespace tenloom::autoschedule
