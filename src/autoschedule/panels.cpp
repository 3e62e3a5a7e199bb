#include "autoschedule/panels.h"

#include "autoschedule/contraction.h"

namespace tenloom::autoschedule {

const ir::Load* panels_in(const ir::NodeRef& code) {
  const ir::Load* largest = nullptr;
  ir::for_each<ir::Load>(code, [&](const ir::Load& read) {
    if (read.buffer->scope == graph::kPanels &&
        (!largest || graph::bytes_of(largest->buffer) < graph::bytes_of(read.buffer)))
      largest = &read;
  });
  return largest;
}

int64_t panel_width(const schedule::Nest& stage, const ir::VarRef& column_loop,
                    const Machine& machine) {
  schedule::Schedule s(stage.to_stmt());
  merge_loops(s, stage.name);
  auto plan = plan_contraction(s.nest(stage.name), machine, column_loop);
  if (!plan) plan = plan_contraction(stage, machine, column_loop);
  return plan ? int64_t{plan->vectors} * plan->lanes : 0;
}

}  // namespace tenloom::autoschedule
