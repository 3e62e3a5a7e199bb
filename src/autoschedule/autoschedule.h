#pragma once

#include "autoschedule/machine.h"
#include "ir/nodes.h"

namespace tenloom::autoschedule {

/// What was decided, a line for each decision.
using Notes = std::vector<std::string>;

/// Schedules the outermost statements that are unscheduled stages, from the structure of their
/// accesses and the machine model alone. All others stay as they are.
ir::PrimFuncRef autoschedule(const ir::PrimFuncRef& func, const Machine& machine,
                             Notes* notes = nullptr);

}  // namespace tenloom::autoschedule
