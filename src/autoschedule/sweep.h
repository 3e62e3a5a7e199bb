// What scatters and running totals share: a reduction under a condition, which is run as one
// serial sweep instead of a search for each output.
#pragma once

#include <optional>

#include "autoschedule/machine.h"
#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// A step that combines `terms` where the guards hold, each of which may rely on those before it.
struct ConditionalStep {
  ir::ReducerRef reducer;
  ir::Exprs guards;
  ir::Exprs terms;

  /// Nothing unless the stage reduces.
  static std::optional<ConditionalStep> of(const schedule::Nest& stage);
  /// Of the first total: that in which a long sum keeps its accuracy, though it is added in order.
  DType wide_dtype() const;
  /// Changes the guards and the terms.
  void apply(ir::FunctionRef<ir::Expr(const ir::Expr&)> change);
  ir::Stmt into(const ir::Buffers& totals, const ir::Exprs& indices) const;
};

/// The stage without the conditions around its step.
schedule::Nest unconditional(schedule::Nest stage);

/// The spatial loops that a sweep leaves free. The last goes in vectors, a strip to each task,
/// unless a range depends on it.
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
