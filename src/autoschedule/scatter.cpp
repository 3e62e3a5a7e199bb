#include "autoschedule/scatter.h"

#include <algorithm>

#include "arith/polynomial.h"
#include "graph/access.h"
#include "graph/run.h"
#include "ir/build.h"
#include "ir/index.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace graph;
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
  // The simplifier may have moved all the terms to one side.
  if (!equation->a->dtype.is_index()) return nullptr;
  const auto [step, rest] = arith::Polynomial::of(equation->a - equation->b).stepping(loop.var);
  if (std::abs(step) != 1 || uses(rest.to_expr(), loop.var)) return nullptr;
  return rest.to_expr() * -step;
}

}  // namespace

std::optional<ScatterPlan> plan_scatter(const Nest& stage) {
  // Totals are widened if an output may get more terms than this on average, unless the outputs
  // outnumber the terms by as much.
  constexpr double kTermsToWiden = 128;
  const auto step = ConditionalStep::of(stage);
  if (!step) return std::nullopt;
  ScatterPlan plan{
      {}, *step, unconditional(stage).body.as<Combine>()->indices, step->terms[0]->dtype};
  double outputs = 1;
  for (const Loop& loop : stage.spatial_loops()) {
    if (uses_any(loop.extent, stage.loops)) return std::nullopt;
    Exprs& guards = plan.step.guards;
    const auto first =
        std::ranges::find_if(guards, [&](const Expr& guard) { return uses(guard, loop.var); });
    const Expr value = first == guards.end() ? nullptr : value_named(*first, loop);
    if (!value || stage.bounds_another_loop(loop.var)) continue;
    *first = le(0, value) & lt(value, loop.extent);
    const auto named = [&](const Expr& e) { return substitute(e, {{loop.var, value}}); };
    plan.step.apply(named);
    plan.indices = transformed(plan.indices, named);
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
  const Buffers results = unconditional(stage).body.as<Combine>()->buffers;
  const Store& start = *statements_of(stage.init)[0].as<Store>();
  const bool is_widened = plan.totals != results[0]->dtype;
  const Buffers totals = is_widened ? Buffers{make<Buffer>(results[0]->name + "_wide", plan.totals,
                                                           results[0]->shape, "global")}
                                    : results;
  const auto map = [&](const std::string& suffix, const Stmt& body) {
    Nest nest = make_map_stage(stage.name + suffix, stage.spatial_loops(), body);
    nest.renew_loops(0);
    return schedule_map(nest);
  };
  const auto converted = [&](const BufferRef& buffer, const Expr& value) {
    return store(buffer, start.indices, cast(buffer->dtype, value));
  };
  Stmt step = plan.step.into(totals, plan.indices);
  const FreeLoops free(stage, plan.named_loops, machine.lanes(widest_element(step)));
  step = wrap(stage.reduction_loops(), free.across(step));
  // What was proved about the subscripts holds only if there are outputs.
  for (const VarRef& loop : plan.named_loops) step = if_then(lt(0, stage.extent(loop)), step);
  return sequence({map("_init", is_widened ? converted(totals[0], start.value) : stage.init),
                   free.in_tasks(step),
                   is_widened ? map("_round", converted(results[0], load(totals[0], start.indices)))
                              : nullptr});
}

}  // namespace tenloom::autoschedule
