// Assumes each loop's range, binding and condition on the way down, and forgets it on the way up.
#include "arith/scoped_rewriter.h"

#include <utility>

#include "ir/build.h"

namespace tenloom::arith {

using namespace ir;

/// Restores what the rewriter knows when it leaves a node.
class ScopedRewriter::NodeScope {
 public:
  explicit NodeScope(ScopedRewriter& owner)
      : owner_(owner),
        scope_(owner.facts_),
        guards_(owner.guards_),
        ranges_(owner.ranges_.size()) {}
  NodeScope(const NodeScope&) = delete;
  NodeScope& operator=(const NodeScope&) = delete;
  ~NodeScope() {
    owner_.guards_ = guards_;
    owner_.ranges_.resize(ranges_);
  }

  void range(const VarRef& var, const Expr& extent) {
    owner_.facts_.assume_range(var, owner_.as_fact(extent));
    owner_.ranges_.emplace_back(var, extent);
  }

  void guard(const Expr& condition, bool holds) {
    owner_.facts_.assume(owner_.as_fact(condition), holds);
    if (!is_int(condition, holds ? 1 : 0)) ++owner_.guards_;
  }

 private:
  ScopedRewriter& owner_;
  Facts::Scope scope_;
  int guards_;
  size_t ranges_;
};

Expr ScopedRewriter::expr_where(const Expr& condition, bool holds, const Expr& e) {
  NodeScope scope(*this);
  scope.guard(condition, holds);
  return expr(e);
}

Stmt ScopedRewriter::stmt_where(const Expr& condition, bool holds, const Stmt& s) {
  if (!s || is_int(condition, holds ? 0 : 1)) return nullptr;
  NodeScope scope(*this);
  scope.guard(condition, holds);
  return stmt(s);
}

Expr ScopedRewriter::expr(const Expr& e) {
  if (const Call* choice = as_call(e, Intrinsic::kIfThenElse)) {
    const Expr condition = expr(choice->args[0]);
    if (as_int(condition)) return expr(choice->args[is_int(condition, 0) ? 2 : 1]);
    return if_then_else(condition, expr_where(condition, true, choice->args[1]),
                        expr_where(condition, false, choice->args[2]));
  }
  if (const auto* binding = e.as<Let>()) {
    const Expr value = expr(binding->value);
    const NodeScope scope(*this);
    facts_.assume_equal(binding->var, as_fact(value));
    return let(binding->var, value, expr(binding->body));
  }
  return children(e);
}

Stmt ScopedRewriter::stmt(const Stmt& s) {
  NodeScope scope(*this);
  if (const auto* loop = s.as<For>()) {
    const Expr extent = expr(loop->extent);
    if (as_int(extent).value_or(1) <= 0 && !contains<Block>(s)) return sequence({});
    scope.range(loop->var, extent);
    return make<For>(loop->var, extent, loop->mode, stmt(loop->body), loop->attributes);
  }
  if (const auto* binding = s.as<Bind>()) {
    const Expr value = expr(binding->value);
    facts_.assume_equal(binding->var, as_fact(value));
    return make<Bind>(binding->var, value, stmt(binding->body));
  }
  if (const auto* branch = s.as<If>()) {
    const Expr condition = expr(branch->condition);
    const Stmt then_case = stmt_where(condition, true, branch->then_case);
    return if_then(condition, sequence({then_case}),
                   stmt_where(condition, false, branch->else_case));
  }
  return s.as<Block>() ? block(*s.as<Block>()) : children(s);
}

Stmt ScopedRewriter::block(const Block& block) {
  return with(block, [&](Block& b) {
    for (Expr& binding : b.bindings) binding = expr(binding);
    b.predicate = expr(b.predicate);
    if (b.init) b.init = init_of(block);
    NodeScope scope(*this);
    scope.guard(b.predicate, true);
    for (AxisRef& axis : b.axes) {
      axis = children(axis);
      scope.range(axis->var, axis->extent);
    }
    b.body = stmt(b.body);
  });
}

// An init also runs when the reduction loops around it are empty, so the facts that the enclosing
// loops imply are set aside for it.
Stmt ScopedRewriter::init_of(const Block& block) {
  Facts inside = std::exchange(facts_, Facts());
  auto loops = std::exchange(ranges_, {});
  Stmt init;
  {
    NodeScope scope(*this);
    scope.guard(block.predicate, true);
    for (const AxisRef& axis : block.axes) {
      if (axis->role == AxisKind::kSpatial) scope.range(axis->var, axis->extent);
    }
    init = stmt(block.init);
  }
  facts_ = std::move(inside);
  ranges_ = std::move(loops);
  return init;
}

}  // namespace tenloom::arith
