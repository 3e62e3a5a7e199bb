// What scatters and running totals share. Both are reductions under a condition, which run as one
// serial *sweep* over the terms, instead of a pass over all the terms for each output.
#pragma once

#include <optional>

#include "autoschedule/machine.h"
#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// A reduction step that combines `terms` where all the guards hold. A guard may be safe to
/// evaluate only if those before it hold.
struct ConditionalStep {
  ir::ReducerRef reducer;
  ir::Exprs guards;
  ir::Exprs terms;

  /// Nothing unless the stage reduces.
  static std::optional<ConditionalStep> of(const schedule::Nest& stage);
  /// The type for the first accumulator in which a long sum stays accurate, though it is added in
  /// order: float64 for a float32 sum.
  DType wide_dtype() const;
  /// Applies `change` to the guards and the terms.
  void apply(ir::FunctionRef<ir::Expr(const ir::Expr&)> change);
  /// The guarded step, accumulating into `totals` at `indices`.
  ir::Stmt into(const ir::Buffers& totals, const ir::Exprs& indices) const;
};

/// The stage without the conditions around its step.
schedule::Nest unconditional(schedule::Nest stage);

/// The spatial loops that take no part in the sweep, and so run in parallel. The innermost is
/// vectorized, with a strip of it in each task, unless an extent depends on it.
class FreeLoops {
 public:
  FreeLoops(const schedule::Nest& stage, const ir::Vars& swept, int lanes);

  /// `body` for each point of the task's strip.
  ir::Stmt across(const ir::Stmt& body) const;
  ir::Expr place_in_strip() const;
  int64_t strip_length() const { return vector_loop_ ? strip_ : 1; }
  ir::Stmt in_tasks(const ir::Stmt& body) const { return ir::wrap(tasks_, body); }

 private:
  ir::Loops tasks_;
  std::optional<ir::Loop> vector_loop_;
  int lanes_;
  int64_t strip_;
};

}  // namespace tenloom::autoschedule
