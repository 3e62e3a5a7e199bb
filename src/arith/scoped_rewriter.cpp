#include "arith/scoped_rewriter.h"

#include <utility>

#include "ir/build.h"

namespace tenloom::arith {

using namespace ir;

/// Restores what the rewriter knows when it leaves a node.
class ScopedRewriter::Place {
 public:
  explicit Place(ScopedRewriter& owner)
      : owner_(owner),
        scope_(owner.facts_),
        guards_(owner.guards_),
        ranges_(owner.ranges_.size()) {}
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;
  ~Place() {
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
  Place place(*this);
  place.guard(condition, holds);
  return expr(e);
}

Stmt ScopedRewriter::stmt_where(const Expr& condition, bool holds, const Stmt& s) {
  if (!s || is_int(condition, holds ? 0 : 1)) return nullptr;
  Place place(*this);
  place.guard(condition, holds);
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
    const Place place(*this);
    facts_.assume_equal(binding->var, as_fact(value));
    return let(binding->var, value, expr(binding->body));
  }
  return children(e);
}

Stmt ScopedRewriter::stmt(const Stmt& s) {
  Place place(*this);
  if (const auto* loop = s.as<For>()) {
    const Expr extent = expr(loop->extent);
    if (as_int(extent).value_or(1) <= 0 && !contains<Block>(s)) return sequence({});
    place.range(loop->var, extent);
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
    Place place(*this);
    place.guard(b.predicate, true);
    for (AxisRef& axis : b.axes) {
      axis = children(axis);
      place.range(axis->var, axis->extent);
    }
    b.body = stmt(b.body);
  });
}

// It also runs when the loops around it are empty, so what they imply does not hold for it.
Stmt ScopedRewriter::init_of(const Block& block) {
  Facts inside = std::exchange(facts_, Facts());
  auto loops = std::exchange(ranges_, {});
  Stmt init;
  {
    Place place(*this);
    place.guard(block.predicate, true);
    for (const AxisRef& axis : block.axes) {
      if (axis->role == AxisKind::kSpatial) place.range(axis->var, axis->extent);
    }
    init = stmt(block.init);
  }
  facts_ = std::move(inside);
  ranges_ = std::move(loops);
  return init;
}

}  // namespace tenloom::arith
