// What scatters and running totals share: a reduction under a condition, which is run as one
// serial sweep instead of a search for each output.
#pragma once

#include <optional>

#include "autoschedule/machine.h"
#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// A step that combines `term` where the guards hold, each of which may rely on those before it.
struct ConditionalStep {
  ir::BinaryOp op{};
  ir::Exprs guards;
  ir::Expr term;

  /// Nothing unless the stage reduces by one operator.
  static std::optional<ConditionalStep> of(const schedule::Nest& stage);
  /// In which a long sum keeps its accuracy, though it is added in order.
  DType wide_dtype() const {
    return op == ir::BinaryOp::kAdd && term->dtype == kFloat32 ? kFloat64 : term->dtype;
  }
};

/// The spatial loops that a sweep leaves free. The last goes in vectors, a strip to each task.
class FreeLoops {
 public:
  static constexpr int64_t kStrip = 256;

  FreeLoops(const schedule::Nest& stage, const ir::Vars& swept, int lanes);

  /// `body` for each point of the task's strip.
  ir::Stmt across(const ir::Stmt& body) const;
  ir::Expr place_in_strip() const;
  int64_t strip_length() const { return vector_loop_ ? kStrip : 1; }
  ir::Stmt in_tasks(const ir::Stmt& body) const { return ir::wrap(tasks_, body); }

 private:
  ir::Loops tasks_;
  std::optional<ir::Loop> vector_loop_;
  int lanes_;
};

}  // namespace tenloom::autoschedule
