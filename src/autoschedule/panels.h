// Column operands that have been packed ahead of the call, as a model's weights are.
#pragma once

#include "autoschedule/machine.h"
#include "graph/rewrites.h"
#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// The read of the largest such buffer in `code`, or null.
const ir::Load* panels_in(const ir::NodeRef& code);

/// The loop that runs along their columns, or null.
ir::VarRef column_of_panels(const schedule::Nest& stage);

/// As graph::PanelWidth has it.
std::optional<int64_t> panel_width(const schedule::Nest& stage, const schedule::Nest& laid_out,
                                   const ir::VarRef& column_loop, const Machine& machine);

}  // namespace tenloom::autoschedule
