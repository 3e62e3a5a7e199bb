// Column operands that have been packed ahead of the call, as a model's weights are.
#pragma once

#include "autoschedule/machine.h"
#include "graph/rewrites.h"
#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// The load from the largest buffer of packed panels in `code`, or null.
const ir::Load* panels_in(const ir::NodeRef& code);

/// The loop that runs along the columns of the stage's packed panels, or null.
ir::VarRef column_of_panels(const schedule::Nest& stage);

/// The scheduler's answer to `graph::PanelWidth`, which describes the arguments and the result.
std::optional<int64_t> panel_width(const schedule::Nest& stage, const schedule::Nest& laid_out,
                                   const ir::VarRef& column_loop, const Machine& machine);

}  // namespace tenloom::autoschedule
