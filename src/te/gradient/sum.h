// Sums that are yet to become stages.
#pragma once

#include <string>

#include "ir/nodes.h"
#include "te/exact.h"

namespace tenloom::te::graph {

/// `value` at those points of `axes` where the guards hold. The axes start at zero, and each extent
/// may use the axes before it. A guard may be evaluated only where those before it hold.
struct Sum {
  ir::Axes axes;
  ir::Exprs guards;
  ir::Expr value;

  void add_guard(const ir::Expr& guard);
  /// Replaces an axis by a function of `added`, which take its place.
  void change(const ir::AxisRef& axis, const ir::Expr& position, const ir::Axes& added = {});
  bool is_rectangular() const;
  /// Those of the axes that any of `users` has.
  ir::Axes axes_in(const ir::Exprs& users) const;

  /// A stage of these axes, which adds up over the others. A null axis stands for an extent of one.
  ir::TensorRef to_stage(const std::string& name, const ir::Axes& kept) const;
  /// The same total, from a stage that has added up over all but `kept`.
  Sum reduced_to(const std::string& name, const ir::Axes& kept) const;
};

/// The guards as one condition.
ir::Expr in_turn(const ir::Exprs& guards);

/// The user's integers as indices, with what is known of them inside a sum.
class Indices {
 public:
  explicit Indices(const ir::Axes& axes) { enter(axes); }

  /// Learns their ranges.
  void enter(const ir::Axes& axes);
  ir::VarRef twin(const ir::AxisRef& axis);
  /// Null if `e` is data.
  ir::Expr as_written(const ir::Expr& e);
  /// Likewise, and simplified.
  ir::Expr of(const ir::Expr& e);
  ir::Expr to_user(const ir::Expr& index);
  void assume(const ir::Expr& condition);
  bool prove(const ir::Expr& condition);
  /// Simplified, unless it is data.
  ir::Expr tidy(const ir::Expr& e);
  arith::Facts& facts() { return facts_; }

 private:
  Twins twins_;
  arith::Facts facts_;
};

}  // namespace tenloom::te::graph
