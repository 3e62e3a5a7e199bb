#include "autoschedule/panels.h"

#include "autoschedule/contraction.h"
#include "graph/access.h"

namespace tenloom::autoschedule {

const ir::Load* panels_in(const ir::NodeRef& code) {
  return graph::largest_read(
      code, [](const ir::Load& read) { return read.buffer->scope == graph::kPanels; });
}

ir::VarRef column_of_panels(const schedule::Nest& stage) {
  ir::VarRef column;
  if (const ir::Load* read = panels_in(stage.body))
    ir::for_each<ir::Var>(read->indices.back(), [&](const ir::Var& var) { column = &var; });
  return column;
}

std::optional<int64_t> panel_width(const schedule::Nest& stage, const schedule::Nest& laid_out,
                                   const ir::VarRef& column_loop, const Machine& machine) {
  // Other columns win only if they take less than this share of the cycles, since later layers gain
  // from this layout too.
  constexpr double kFarBetter = 0.7;
  const auto planned = [&](const schedule::Nest& nest, const ir::VarRef& columns) {
    const auto plan = plan_contraction(with_merged_loops(nest), machine, columns);
    return plan ? plan : plan_contraction(nest, machine, columns);
  };
  const auto plan = planned(laid_out, column_loop);
  if (!plan) return 0;
  const int64_t width = int64_t{plan->vectors} * plan->lanes;
  // If the vectors are mostly full and the rows are read in place, no other columns can be far
  // better, and none are tried.
  const int64_t columns = graph::estimate(laid_out.extent(column_loop));
  const bool is_full =
      static_cast<double>(columns) >=
      kFarBetter * static_cast<double>(ir::ceil_div(columns, plan->lanes) * plan->lanes);
  const bool is_efficient = !plan->rows_are_transposed && plan->vectors > 1 && is_full;
  const auto best = is_efficient ? std::nullopt : planned(stage, nullptr);
  const bool loses = best && best->column_loop != column_loop &&
                     best->cycles < kFarBetter * (plan->cycles - plan->column_packing_cycles);
  return loses ? std::nullopt : std::optional(width);
}

}  // namespace tenloom::autoschedule
