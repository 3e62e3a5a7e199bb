#include "autoschedule/panels.h"

#include "autoschedule/contraction.h"

namespace tenloom::autoschedule {

int64_t panel_width(const schedule::Nest& stage, const ir::VarRef& column_loop,
                    const Machine& machine) {
  schedule::Schedule s(stage.to_stmt());
  merge_loops(s, stage.name);
  auto plan = plan_contraction(s.nest(stage.name), machine, column_loop);
  if (!plan) plan = plan_contraction(stage, machine, column_loop);
  return plan ? int64_t{plan->vectors} * plan->lanes : 0;
}

}  // namespace tenloom::autoschedule
