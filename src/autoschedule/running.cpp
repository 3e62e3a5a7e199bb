#include "autoschedule/running.h"

#include <algorithm>

#include "arith/simplify.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/index.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using arith::Polynomial;
using schedule::Nest;

namespace {

/// Turns a reduction range that starts or ends at the output's index into a fixed range and a
/// guard.
void fix_range(RunningPlan& plan) {
  const VarRef& i = plan.loop.var;
  const VarRef& k = plan.steps.var;
  const int64_t slope = Polynomial::of(plan.steps.extent).stepping(i).step;
  if (std::abs(slope) != 1) return;
  if (slope < 0) {
    plan.step.apply([&](const Expr& e) { return arith::simplify(substitute(e, {{k, k - i}})); });
  }
  plan.step.guards.insert(plan.step.guards.begin(),
                          slope < 0 ? le(i, k) : lt(k, plan.steps.extent));
  plan.steps.extent = arith::simplify(
      substitute(plan.steps.extent, {{i, slope < 0 ? index_constant(0) : plan.loop.extent - 1}}));
}

/// Removes the guard that ties the reduction loop to the output loop, and sets the lead and the
/// direction from it. Says whether there is such a guard, and nothing else in the step uses the
/// output loop.
bool find_lead(RunningPlan& plan, const Nest& stage) {
  const VarRef& i = plan.loop.var;
  const VarRef& k = plan.steps.var;
  const auto uses_output = [&](const Expr& e) { return uses(e, i); };
  Exprs& guards = plan.step.guards;
  const auto tie = std::ranges::find_if(guards, uses_output);
  if (tie == guards.end() || (*tie)->is_volatile) return false;
  const auto slack = arith::slack_of(arith::simplify(as_guard(*tie)));
  const int64_t slope = slack ? slack->stepping(i).step : 0;
  if (std::abs(slope) != 1 || slack->stepping(k).step != -slope) return false;
  guards.erase(tie);
  plan.runs_backward = slope < 0;
  plan.lead = (*slack - (Polynomial::atom(i) - Polynomial::atom(k)) * slope).to_expr();
  if (plan.runs_backward) plan.lead = plan.lead + plan.steps.extent - plan.loop.extent;
  return std::ranges::none_of(guards, uses_output) &&
         std::ranges::none_of(plan.step.terms, uses_output) && !uses_any(plan.lead, stage.loops) &&
         !uses_any(plan.steps.extent, stage.loops);
}

/// Whether `e` keeps its value under `swap`, as far as the order of operands shows.
bool is_symmetric(const Expr& e, const Substitution& swap) {
  using enum BinaryOp;
  const auto* op = e.as<Binary>();
  if (op && is_order_free(op->op) && same(substitute(op->a, swap), op->b)) return true;
  bool is_kept = !swap.contains(e);
  for_each_child(*e, [&](const Node& child) {
    is_kept = is_kept && ExprNode::includes(child) &&
              is_symmetric(static_cast<const ExprNode*>(&child), swap);
  });
  return is_kept;
}

/// Whether one running total can serve all outputs. A custom reducer must start from the same value
/// for each, and can run backward only if it is evidently commutative.
bool suits_reducer(const RunningPlan& plan, const Nest& stage) {
  constexpr uint32_t kMaxReducerSize = 1000;
  const Reducer& reducer = *plan.step.reducer;
  if (simple_operator(reducer)) return true;
  Substitution swap;
  for (size_t i = 0; i < reducer.lhs.size(); ++i) {
    swap[reducer.lhs[i]] = reducer.rhs[i];
    swap[reducer.rhs[i]] = reducer.lhs[i];
  }
  const auto starts_alike = [&](const Stmt& s) {
    return !uses(s.as<Store>()->value, plan.loop.var);
  };
  const auto commutes = [&](const Expr& e) {
    return e->size < kMaxReducerSize && is_symmetric(e, swap);
  };
  return std::ranges::all_of(statements_of(stage.init), starts_alike) &&
         !uses(plan.step.reducer, plan.loop.var) &&
         (!plan.runs_backward || std::ranges::all_of(reducer.result, commutes));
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
    if (find_lead(plan, stage) && suits_reducer(plan, stage)) return plan;
  }
  return std::nullopt;
}

Stmt apply(const RunningPlan& plan, const Nest& stage, const Machine& machine) {
  const auto op = simple_operator(*plan.step.reducer);
  const DType wide = plan.step.wide_dtype();
  const FreeLoops free(stage, {plan.loop.var},
                       machine.lanes(std::max(wide.bytes(), widest_element(stage.body))));
  const Exprs place{free.place_in_strip()};
  Buffers totals;
  Stmts begin;
  Stmts finish;
  for (const Stmt& s : statements_of(stage.init)) {
    const Store& start = *s.as<Store>();
    const BufferRef& total =
        totals.emplace_back(make<Buffer>(stage.name + "_total", op ? wide : start.buffer->dtype,
                                         Exprs{index_constant(free.strip_length())}, "local"));
    const Expr value =
        op ? binary(*op, cast(wide, start.value), load(total, place)) : load(total, place);
    begin.push_back(store(total, place, op ? identity_of(*op, wide) : start.value));
    finish.push_back(store(start.buffer, start.indices, cast(start.buffer->dtype, value)));
  }
  const auto at = [&](const Loop& loop, const Expr& count, const Stmt& body) {
    return free.across(
        substitute(body, {{loop.var, plan.runs_backward ? loop.extent - 1 - count : count}}));
  };
  const Stmt step = plan.step.into(totals, place);
  // `head` takes in the terms that precede the first output's own. `rest` then adds one term and
  // writes one output in each iteration.
  const Loop head{copy_var(plan.steps.var), min(plan.lead, plan.steps.extent)};
  const Loop rest{copy_var(plan.loop.var), plan.loop.extent};
  const Expr newest = rest.var + plan.lead;
  const Stmt sweep =
      sequence({free.across(sequence(begin)), wrap({head}, at(plan.steps, head.var, step)),
                wrap({rest}, sequence({if_then(le(0, newest) & lt(newest, plan.steps.extent),
                                               at(plan.steps, newest, step)),
                                       at(plan.loop, rest.var, sequence(finish))}))});
  return if_then(lt(0, plan.loop.extent), free.in_tasks(allocate(totals, sweep)));
}

}  // namespace tenloom::autoschedule
