#include "autoschedule/sweep.h"

#include "arith/simplify.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/index.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;

namespace {

constexpr int64_t kStrip = 256;  // The elements of the vectorized loop in each task.

/// Appends the conjuncts of `condition` to `guards`, in the order of their evaluation.
void add_guards(const Expr& condition, Exprs& guards) {
  for (const Expr& part : conjuncts(condition)) {
    const Call* lazy = as_call(part, Intrinsic::kIfThenElse);
    if (const auto* local = part.as<Let>();
        local && part->size < kMaxExactSize / local->value->size) {
      add_guards(substitute(local->body, {{local->var, local->value}}), guards);
    } else if (lazy && is_int(lazy->args[2], 0)) {
      add_guards(lazy->args[0], guards);
      add_guards(lazy->args[1], guards);
    } else {
      guards.push_back(part);
    }
  }
}

Expr opposite(const Expr& condition) {
  using enum BinaryOp;
  const auto* test = condition.as<Binary>();
  if (test && test->op == kNe) return eq(test->a, test->b);
  const bool is_ordered = test && !test->a->dtype.is_float();
  if (is_ordered && test->op == kLt) return le(test->b, test->a);
  if (is_ordered && test->op == kLe) return lt(test->b, test->a);
  return logical_not(condition);
}

/// Strips from `term` the conditions outside which it is the identity of `op`, and appends them to
/// `guards`.
Expr unguarded(const Expr& term, BinaryOp op, Exprs& guards) {
  const Expr nothing = identity_of(op, term->dtype);
  if (const Call* choice = as_call(term, Intrinsic::kIfThenElse)) {
    const bool is_first = same(choice->args[2], nothing);
    if (!is_first && !same(choice->args[1], nothing)) return term;
    add_guards(is_first ? choice->args[0] : opposite(choice->args[0]), guards);
    return unguarded(choice->args[is_first ? 1 : 2], op, guards);
  }
  if (op != BinaryOp::kAdd) return term;
  if (const auto* count = term.as<Cast>(); count && count->value->dtype.is_bool()) {
    add_guards(count->value, guards);
    return constant(term->dtype, 1);
  }
  // Not for floats, since zero times an infinity is not zero.
  const Binary* times = term->dtype.is_integer() ? as_binary(term, BinaryOp::kMul) : nullptr;
  if (!times) return term;
  const Expr first = unguarded(times->a, op, guards);
  return first * unguarded(times->b, op, guards);
}

}  // namespace

Nest unconditional(Nest stage) {
  const auto* branch = stage.body.as<If>();
  if (branch && !branch->else_case && branch->then_case.as<Combine>())
    stage.body = Stmt(branch->then_case);
  return stage;
}

std::optional<ConditionalStep> ConditionalStep::of(const Nest& stage) {
  const Ref<const Combine> combine = unconditional(stage).body.as<Combine>();
  if (!combine || !stage.guards.empty()) return std::nullopt;
  ConditionalStep step{combine->reducer, {}, combine->values};
  if (const auto* branch = stage.body.as<If>()) add_guards(branch->condition, step.guards);
  if (const auto op = simple_operator(*step.reducer))
    step.terms[0] = unguarded(step.terms[0], *op, step.guards);
  const auto reads_a_total = [&](const Expr& guard) {
    return std::ranges::any_of(combine->buffers, [&](auto& total) { return uses(guard, total); });
  };
  return std::ranges::any_of(step.guards, reads_a_total) ? std::nullopt : std::optional(step);
}

DType ConditionalStep::wide_dtype() const {
  const DType dtype = terms[0]->dtype;
  return simple_operator(*reducer) == BinaryOp::kAdd && dtype == kFloat32 ? kFloat64 : dtype;
}

void ConditionalStep::apply(FunctionRef<Expr(const Expr&)> change) {
  guards = transformed(guards, change);
  terms = transformed(terms, change);
}

Stmt ConditionalStep::into(const Buffers& totals, const Exprs& indices) const {
  const DType dtype = totals[0]->dtype;
  const auto op = simple_operator(*reducer);
  Stmt step =
      op ? store(totals[0], indices, binary(*op, load(totals[0], indices), cast(dtype, terms[0])))
         : make<Combine>(totals, indices, reducer, terms);
  for (auto guard = guards.rbegin(); guard != guards.rend(); ++guard) step = if_then(*guard, step);
  return step;
}

FreeLoops::FreeLoops(const Nest& stage, const Vars& swept, int lanes)
    : lanes_(lanes), strip_(lanes > 1 ? kStrip : 1) {
  const Loops nontrivial_loops = nontrivial(stage.spatial_loops());
  for (const Loop& loop : stage.spatial_loops()) {
    if (has(swept, loop.var)) continue;
    if (!nontrivial_loops.empty() && loop.var == nontrivial_loops.back().var &&
        !stage.bounds_another_loop(loop.var)) {
      vector_loop_ = loop;
    } else {
      tasks_.push_back({loop.var, loop.extent, LoopKind::kParallel});
    }
  }
  if (!vector_loop_) return;
  lanes_ = lanes_for(vector_loop_->extent, lanes);
  tasks_.push_back({copy_var(vector_loop_->var, "_strip"),
                    arith::simplify(ceil_div(vector_loop_->extent, strip_)), LoopKind::kParallel});
}

Stmt FreeLoops::across(const Stmt& body) const {
  if (!vector_loop_) return body;
  const Expr first = tasks_.back().var * strip_;
  const Loop vectors{copy_var(vector_loop_->var),
                     ceil_div(min(vector_loop_->extent - first, strip_), lanes_)};
  const Loop lane{copy_var(vector_loop_->var, "_lane"), index_constant(lanes_),
                  LoopKind::kVectorized};
  const Expr point = first + vectors.var * lanes_ + lane.var;
  return wrap({vectors, lane}, if_then(lt(point, vector_loop_->extent),
                                       substitute(body, {{vector_loop_->var, point}})));
}

Expr FreeLoops::place_in_strip() const {
  return vector_loop_ ? vector_loop_->var - tasks_.back().var * strip_ : index_constant(0);
}

}  // namespace tenloom::autoschedule
