// A guarded sum over axes: the form that a cotangent has until it becomes a stage.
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
  /// A change of variable: replaces `axis` by `position`, a function of the axes `added`, which
  /// take its place in the list.
  void change(const ir::AxisRef& axis, const ir::Expr& position, const ir::Axes& added = {});
  /// Whether no extent depends on another axis or reads a tensor.
  bool is_rectangular() const;
  /// The axes that appear in any of `users`.
  ir::Axes axes_in(const ir::Exprs& users) const;

  /// A stage over the axes `kept`, which sums over the others. A null axis has an extent of one.
  ir::TensorRef to_stage(const std::string& name, const ir::Axes& kept) const;
  /// The same total as a sum over `kept` alone, which reads a stage that has summed over the
  /// others.
  Sum reduced_to(const std::string& name, const ir::Axes& kept) const;
};

/// A copy of `axis` with a new variable and this role. Its extent follows `renamed`, which gains
/// the change of variable.
ir::AxisRef renewed_axis(const ir::AxisRef& axis, ir::AxisKind role, ir::Substitution& renamed);

/// The conjunction of the guards, in which one that reads a tensor is evaluated only where the
/// earlier ones hold.
ir::Expr all_in_order(const ir::Exprs& guards);

/// Simplifies and proves things about the user's integers, as indices, given the ranges of axes.
class IndexFacts {
 public:
  explicit IndexFacts(const ir::Axes& axes) { enter(axes); }

  /// Assumes that these axes are within their ranges.
  void enter(const ir::Axes& axes);
  ir::VarRef twin(const ir::AxisRef& axis);
  /// `e` as an exact index or a condition on those. Null if it depends on data.
  ir::Expr as_written(const ir::Expr& e);
  /// The simplified form of `as_written(e)`, or null.
  ir::Expr of(const ir::Expr& e);
  ir::Expr to_user(const ir::Expr& index);
  void assume(const ir::Expr& condition);
  bool prove(const ir::Expr& condition);
  /// `e` simplified, in the user's variables, or unchanged if it depends on data.
  ir::Expr simplify(const ir::Expr& e);
  arith::Facts& facts() { return facts_; }

 private:
  Twins twins_;
  arith::Facts facts_;
};

}  // namespace tenloom::te::graph
