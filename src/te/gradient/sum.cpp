// Edits guarded sums, turns them into stages, and reasons about their indices.
#include "te/gradient/sum.h"

#include <algorithm>

#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/index.h"
#include "ir/loops.h"
#include "ir/traverse.h"
#include "te/tensor.h"

namespace tenloom::te::graph {

using namespace ir;

void Sum::add_guard(const Expr& guard) {
  for (const Expr& part : conjuncts(guard)) {
    const Call* lazy = as_call(part, Intrinsic::kIfThenElse);
    if (lazy && is_int(lazy->args[2], 0)) {
      add_guard(lazy->args[0]);
      add_guard(lazy->args[1]);
    } else if (!has(guards, part)) {
      guards.push_back(part);
    }
  }
}

void Sum::change(const AxisRef& axis, const Expr& position, const Axes& added) {
  const Substitution changed{{axis->var, cast(axis->var->dtype, position)}};
  axes.insert(axes.erase(std::ranges::find(axes, axis)), added.begin(), added.end());
  for (AxisRef& other : axes) other = substitute(other, changed);
  for (Expr& guard : guards) guard = substitute(guard, changed);
  value = substitute(value, changed);
}

bool Sum::is_rectangular() const {
  return std::ranges::none_of(axes, [this](const AxisRef& axis) {
    return contains<TensorRead>(axis->extent) || !axes_in({axis->extent}).empty();
  });
}

Axes Sum::axes_in(const Exprs& users) const {
  Axes used = axes;
  std::erase_if(used, [&](const AxisRef& axis) {
    return std::ranges::none_of(users, [&](const Expr& e) { return uses(e, axis->var); });
  });
  return used;
}

TensorRef Sum::to_stage(const std::string& name, const Axes& kept) const {
  Substitution renamed;
  const Axes spatial = transformed(kept, [&](const AxisRef& axis) {
    return axis ? renewed_axis(axis, AxisKind::kSpatial, renamed)
                : spatial_axis("unit", constant(kInt32, 1));
  });
  Axes steps;
  for (const AxisRef& axis : axes) {
    if (!has(kept, axis)) steps.push_back(renewed_axis(axis, AxisKind::kReduce, renamed));
  }
  const Expr term = substitute(value, renamed);
  const Expr where = substitute(all_in_order(guards), renamed);
  if (steps.empty()) return compute(name, spatial, {if_then_else(where, term, 0)})[0];
  const ReducerRef addition = make_reducer(BinaryOp::kAdd, term->dtype);
  return compute(name, spatial, reduce(addition, {term}, steps, where, {}))[0];
}

Sum Sum::reduced_to(const std::string& name, const Axes& kept) const {
  if (kept.size() == axes.size()) return *this;
  const Exprs point = point_of(kept);
  Sum rest{kept, {}, read(to_stage(name, kept), point)};
  for (const Expr& guard : guards) {
    if (rest.axes_in({guard}).size() == axes_in({guard}).size()) {
      rest.guards.push_back(guard);
    } else if (contains<TensorRead>(all_in_order(guards))) {
      break;  // A later guard may be safe to evaluate only under the one that is dropped.
    }
  }
  return rest;
}

AxisRef renewed_axis(const AxisRef& axis, AxisKind role, Substitution& renamed) {
  AxisRef fresh =
      make<Axis>(copy_var(axis->var), axis->min, substitute(axis->extent, renamed), role);
  renamed[axis->var] = fresh->var;
  return fresh;
}

Expr all_in_order(const Exprs& guards) {
  Expr all = bool_constant(true);
  for (const Expr& guard : guards) all = both(all, guard);
  return all;
}

void IndexFacts::enter(const Axes& axes) {
  for (const AxisRef& axis : axes) {
    const Expr extent = of(axis->extent);
    facts_.assume_range(twin(axis), extent ? extent : index_constant(INT64_MAX));
  }
}

VarRef IndexFacts::twin(const AxisRef& axis) { return downcast<Var>(twins_.to_index(axis->var)); }

Expr IndexFacts::as_written(const Expr& e) {
  if (e->size > kMaxExactSize) return nullptr;
  const Expr index = e->dtype == kBool ? as_guard(twins_.with_indices(e)) : twins_.to_index(e);
  return is_exact(index) ? index : nullptr;
}

Expr IndexFacts::of(const Expr& e) {
  const Expr index = as_written(e);
  return index ? arith::simplify(index, facts_) : nullptr;
}

Expr IndexFacts::to_user(const Expr& index) {
  return twins_.to_user(arith::simplify(index, facts_));
}

void IndexFacts::assume(const Expr& condition) {
  if (const Expr known = of(condition)) facts_.assume(known);
}

bool IndexFacts::prove(const Expr& condition) {
  const Expr known = of(condition);
  return known && is_int(known, 1);
}

Expr IndexFacts::simplify(const Expr& e) {
  const Expr index = e->dtype.is_float() ? nullptr : of(e);
  return index ? twins_.to_user(index) : e;
}

}  // namespace tenloom::te::graph
