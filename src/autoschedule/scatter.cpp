#include "autoschedule/scatter.h"

#include <algorithm>

#include "autoschedule/access.h"
#include "ir/build.h"
#include "ir/index.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace ir;
using schedule::Nest;

namespace {

bool is_widened(const Expr& e, const VarRef& var) {
  const auto* conversion = e.as<Cast>();
  if (!conversion) return e == var;
  return e->dtype.is_integer() && e->dtype.bits >= var->declared.bits &&
         is_widened(conversion->value, var);
}

/// The value that `guard` requires of the loop's variable, or null.
Expr value_named(const Expr& guard, const Loop& loop) {
  const Binary* equation = as_binary(guard, BinaryOp::kEq);
  if (!equation) return nullptr;
  for (const auto& [side, other] :
       {std::pair(equation->a, equation->b), {equation->b, equation->a}}) {
    if (is_widened(side, loop.var) && !uses(other, loop.var)) return as_index(other);
  }
  return nullptr;
}

}  // namespace

std::optional<ScatterPlan> plan_scatter(const Nest& stage) {
  constexpr double kTermsToWiden = 128;
  const auto step = ConditionalStep::of(stage);
  if (!step) return std::nullopt;
  ScatterPlan plan{{}, *step, stage.body.as<Combine>()->indices, step->term->dtype};
  double outputs = 1;
  for (const Loop& loop : stage.spatial_loops()) {
    if (uses_any(loop.extent, stage.loops)) return std::nullopt;
    Exprs& guards = plan.step.guards;
    const auto first =
        std::ranges::find_if(guards, [&](const Expr& guard) { return uses(guard, loop.var); });
    const Expr value = first == guards.end() ? nullptr : value_named(*first, loop);
    if (!value || std::ranges::any_of(
                      stage.loops, [&](const Loop& other) { return uses(other.extent, loop.var); }))
      continue;
    *first = le(0, value) & lt(value, loop.extent);
    for (Exprs* parts : {&guards, &plan.indices}) {
      for (Expr& part : *parts) part = substitute(part, {{loop.var, value}});
    }
    plan.step.term = substitute(plan.step.term, {{loop.var, value}});
    plan.named_loops.push_back(loop.var);
    outputs *= volume({loop.extent});
  }
  if (plan.named_loops.empty()) return std::nullopt;
  const Exprs steps = extents_of(stage.reduction_loops());
  const bool is_long =
      !std::ranges::all_of(steps, is_constant) || volume(steps) > kTermsToWiden * outputs;
  if (is_long && volume(steps) * kTermsToWiden > outputs) plan.totals = step->wide_dtype();
  return plan;
}

Stmt apply(const ScatterPlan& plan, const Nest& stage, const Machine& machine,
           FunctionRef<Stmt(Nest)> schedule_map) {
  const Store& start = *stage.init.as<Store>();
  const BufferRef& result = start.buffer;
  const BufferRef totals =
      plan.totals == result->dtype
          ? result
          : make<Buffer>(result->name + "_wide", plan.totals, result->shape, "global");
  const auto map = [&](const std::string& suffix, const BufferRef& buffer, const Expr& value) {
    Nest nest{stage.name + suffix,
              stage.spatial_loops(),
              {},
              {},
              nullptr,
              store(buffer, start.indices, cast(buffer->dtype, value))};
    nest.renew_loops(0);
    return schedule_map(nest);
  };

  Stmt step =
      store(totals, plan.indices,
            binary(plan.step.op, load(totals, plan.indices), cast(plan.totals, plan.step.term)));
  for (auto guard = plan.step.guards.rbegin(); guard != plan.step.guards.rend(); ++guard)
    step = if_then(*guard, step);
  const FreeLoops free(stage, plan.named_loops, machine.lanes(widest_element(step)));
  step = wrap(stage.reduction_loops(), free.across(step));
  // What was proved about the subscripts holds only if there are outputs.
  for (const VarRef& loop : plan.named_loops) step = if_then(lt(0, stage.extent(loop)), step);
  return sequence(
      {map("_init", totals, start.value), free.in_tasks(step),
       totals == result ? nullptr : map("_round", result, load(totals, start.indices))});
}

}  // namespace tenloom::autoschedule
