// Turns a stage schedule into a function, by applying its records through the loop primitives.
#pragma once

#include "te/stages.h"

namespace tenloom::te::graph {

using AxisRanges = std::vector<std::pair<ir::AxisRef, Range>>;

/// The function of these tensors and scalars, with the schedule applied.
ir::PrimFuncRef lower(const StageSchedule& schedule, const std::vector<ir::NodeRef>& params,
                      std::string name);

/// The schedule's inputs, outputs and scalars.
std::vector<ir::NodeRef> natural_parameters(const StageSchedule& schedule);

/// The range of each axis, split and fused ones included, in terms of the loops outside its stage.
AxisRanges infer_bounds(const StageSchedule& schedule);

}  // namespace tenloom::te::graph
