#include "autoschedule/sweep.h"

#include "arith/simplify.h"
#include "autoschedule/access.h"
#include "autoschedule/steps.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/index.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace ir;

namespace {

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

}  // namespace

std::optional<ConditionalStep> ConditionalStep::of(const schedule::Nest& stage) {
  const auto* combine = stage.body.as<Combine>();
  const auto op = combine ? simple_operator(*combine->reducer) : std::nullopt;
  if (!op || !stage.guards.empty()) return std::nullopt;
  ConditionalStep step{*op, {}, combine->values[0]};
  while (const Call* choice = as_call(step.term, Intrinsic::kIfThenElse)) {
    if (!same(choice->args[2], identity_of(*op, choice->dtype))) break;
    add_guards(choice->args[0], step.guards);
    step.term = Expr(choice->args[1]);
  }
  return step;
}

FreeLoops::FreeLoops(const schedule::Nest& stage, const Vars& swept, int lanes) : lanes_(lanes) {
  const Loops busy = nontrivial(stage.spatial_loops());
  for (const Loop& loop : stage.spatial_loops()) {
    if (has(swept, loop.var)) continue;
    if (!busy.empty() && loop.var == busy.back().var) {
      vector_loop_ = loop;
    } else {
      tasks_.push_back({loop.var, loop.extent, LoopKind::kParallel});
    }
  }
  if (!vector_loop_) return;
  lanes_ = lanes_for(vector_loop_->extent, lanes);
  tasks_.push_back({copy_var(vector_loop_->var, "_strip"),
                    arith::simplify(ceil_div(vector_loop_->extent, kStrip)), LoopKind::kParallel});
}

Stmt FreeLoops::across(const Stmt& body) const {
  if (!vector_loop_) return body;
  const Expr first = tasks_.back().var * kStrip;
  const Loop vectors{copy_var(vector_loop_->var),
                     ceil_div(min(vector_loop_->extent - first, kStrip), lanes_)};
  const Loop lane{copy_var(vector_loop_->var, "_lane"), index_constant(lanes_),
                  LoopKind::kVectorized};
  const Expr point = first + vectors.var * lanes_ + lane.var;
  return wrap({vectors, lane}, if_then(lt(point, vector_loop_->extent),
                                       substitute(body, {{vector_loop_->var, point}})));
}

Expr FreeLoops::place_in_strip() const {
  return vector_loop_ ? vector_loop_->var - tasks_.back().var * kStrip : index_constant(0);
}

}  // namespace tenloom::autoschedule
