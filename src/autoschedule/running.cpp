#include "autoschedule/running.h"

#include <algorithm>

#include "arith/simplify.h"
#include "autoschedule/access.h"
#include "ir/build.h"
#include "ir/index.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace ir;
using arith::Polynomial;
using schedule::Nest;

namespace {

int64_t slope_of(const Polynomial& p, const VarRef& var) {
  const auto line = p.linear_in(var);
  return line ? line->slope.as_constant().value_or(0) : 0;
}

/// A range that starts or ends at the output becomes a guard on a fixed range.
void fix_range(RunningPlan& plan) {
  const VarRef& i = plan.loop.var;
  const VarRef& k = plan.steps.var;
  const int64_t slope = slope_of(Polynomial::of(plan.steps.extent), i);
  if (std::abs(slope) != 1) return;
  if (slope < 0) {
    const auto shifted = [&](const Expr& e) {
      return arith::simplify(substitute(e, {{k, k - i}}));
    };
    plan.step.guards = transformed(plan.step.guards, shifted);
    plan.step.term = shifted(plan.step.term);
  }
  plan.step.guards.insert(plan.step.guards.begin(),
                          slope < 0 ? le(i, k) : lt(k, plan.steps.extent));
  plan.steps.extent = arith::simplify(
      substitute(plan.steps.extent, {{i, slope < 0 ? index_constant(0) : plan.loop.extent - 1}}));
}

/// Takes the guard that ties the steps to the output, and says whether nothing else does.
bool find_lead(RunningPlan& plan, const Nest& stage) {
  const VarRef& i = plan.loop.var;
  const VarRef& k = plan.steps.var;
  const auto uses_output = [&](const Expr& e) { return uses(e, i); };
  Exprs& guards = plan.step.guards;
  const auto tie = std::ranges::find_if(guards, uses_output);
  if (tie == guards.end() || (*tie)->is_volatile) return false;
  const auto slack = arith::slack_of(arith::simplify(as_guard(*tie)));
  const int64_t slope = slack ? slope_of(*slack, i) : 0;
  if (std::abs(slope) != 1 || slope_of(*slack, k) != -slope) return false;
  guards.erase(tie);
  plan.runs_backward = slope < 0;
  plan.lead = (*slack - (Polynomial::atom(i) - Polynomial::atom(k)) * slope).to_expr();
  if (plan.runs_backward) plan.lead = plan.lead + plan.steps.extent - plan.loop.extent;
  return std::ranges::none_of(guards, uses_output) && !uses_output(plan.step.term) &&
         !uses_any(plan.lead, stage.loops) && !uses_any(plan.steps.extent, stage.loops);
}

}  // namespace

std::optional<RunningPlan> plan_running(const Nest& stage) {
  const auto step = ConditionalStep::of(stage);
  if (!step || stage.reduction.size() != 1) return std::nullopt;
  const Loops spatial = stage.spatial_loops();
  if (std::ranges::any_of(spatial,
                          [&](const Loop& loop) { return uses_any(loop.extent, stage.loops); }))
    return std::nullopt;
  for (const Loop& loop : spatial) {
    RunningPlan plan{loop, stage.reduction_loops()[0], nullptr, false, *step};
    fix_range(plan);
    if (find_lead(plan, stage)) return plan;
  }
  return std::nullopt;
}

Stmt apply(const RunningPlan& plan, const Nest& stage, const Machine& machine) {
  const BinaryOp op = plan.step.op;
  const DType dtype = plan.step.wide_dtype();
  const FreeLoops free(stage, {plan.loop.var},
                       machine.lanes(std::max(dtype.bytes(), widest_element(stage.body))));
  const BufferRef totals = make<Buffer>(stage.name + "_total", dtype,
                                        Exprs{index_constant(free.strip_length())}, "local");
  const Exprs place{free.place_in_strip()};
  const auto at = [&](const Loop& loop, const Expr& count, const Stmt& body) {
    return free.across(
        substitute(body, {{loop.var, plan.runs_backward ? loop.extent - 1 - count : count}}));
  };

  Stmt step = store(totals, place, binary(op, load(totals, place), cast(dtype, plan.step.term)));
  for (auto guard = plan.step.guards.rbegin(); guard != plan.step.guards.rend(); ++guard)
    step = if_then(*guard, step);
  const Store& start = *stage.init.as<Store>();
  const Stmt finish =
      store(start.buffer, start.indices,
            cast(start.buffer->dtype, binary(op, cast(dtype, start.value), load(totals, place))));

  const Loop head{copy_var(plan.steps.var), min(plan.lead, plan.steps.extent)};
  const Loop rest{copy_var(plan.loop.var), plan.loop.extent};
  const Expr newest = rest.var + plan.lead;
  const Stmt sweep =
      sequence({free.across(store(totals, place, identity_of(op, dtype))),
                wrap({head}, at(plan.steps, head.var, step)),
                wrap({rest}, sequence({if_then(le(0, newest) & lt(newest, plan.steps.extent),
                                               at(plan.steps, newest, step)),
                                       at(plan.loop, rest.var, finish)}))});
  return if_then(lt(0, plan.loop.extent), free.in_tasks(allocate({totals}, sweep)));
}

}  // namespace tenloom::autoschedule
