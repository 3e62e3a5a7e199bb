#include "autoschedule/unswitching.h"

#include <algorithm>

#include "arith/simplify.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

/// The most IR nodes in all the copies of a body that is specialized for a concatenation's pieces.
constexpr size_t kMostCopiedNodes = 8000;

/// Whether `e` uses only these variables and buffers, and so none that the body binds.
bool uses_only(const Expr& e, const std::vector<NodeRef>& in_scope) {
  return std::ranges::all_of(free_items(e), [&](auto& item) { return has(in_scope, item); });
}

/// Inequalities on indices whose conjunction says that `condition` is `wanted`. Empty if there are
/// no such inequalities.
Exprs limits_for(const Expr& condition, bool wanted, arith::Facts& facts) {
  if (const Call* negation = as_call(condition, Intrinsic::kNot))
    return limits_for(negation->args[0], !wanted, facts);
  const auto* op = condition.as<Binary>();
  if (!op || condition->is_volatile) return {};
  if (op->op == (wanted ? BinaryOp::kAnd : BinaryOp::kOr)) {
    const Exprs first = limits_for(op->a, wanted, facts);
    const Exprs second = limits_for(op->b, wanted, facts);
    return first.empty() || second.empty() ? Exprs{} : joined({first, second});
  }
  if (op->a->dtype != kIndex) return {};
  if (op->op == BinaryOp::kLt || op->op == BinaryOp::kLe)
    return {wanted ? condition : arith::simplify(logical_not(condition))};
  // Where one side is known to bound the other, as a loop's first or last value does, `!=` is a
  // strict inequality.
  if (op->op != (wanted ? BinaryOp::kNe : BinaryOp::kEq)) return {};
  if (arith::can_prove(le(op->a, op->b), facts)) return {lt(op->a, op->b)};
  return arith::can_prove(le(op->b, op->a), facts) ? Exprs{lt(op->b, op->a)} : Exprs{};
}

/// Whether `e` varies along the lanes, and can be evaluated ahead of the stage's body.
bool is_of_lanes(const Expr& e, const VarRef& lane, const std::vector<NodeRef>& in_scope) {
  return uses(e, lane) && uses_only(e, in_scope);
}

/// Whether `e` is the same for a whole row, and can be evaluated ahead of it.
bool is_of_rows(const Expr& e, const RowOfVectors& row, const std::vector<NodeRef>& in_scope) {
  return !e->is_volatile && !uses(e, row.step) && !uses(e, row.lane) && uses_only(e, in_scope);
}

/// If the choice goes one way in all but the outermost of many rows, or else gives only padding,
/// the inequality that says so.
Expr limit_of_inner_rows(const Call& choice, arith::Facts& facts) {
  constexpr int64_t kOuterRows = 2;
  constexpr int64_t kManyRows = 16;
  for (const bool side : {true, false}) {
    const Exprs limits = limits_for(choice.args[0], side, facts);
    const auto slack = limits.size() == 1 ? arith::slack_of(limits[0]) : std::nullopt;
    if (!slack) continue;
    const bool is_padded =
        choice.args[side ? 1 : 2].as<Load>() && is_constant(choice.args[side ? 2 : 1]);
    if (is_padded || (arith::can_prove(le(-kOuterRows, slack->to_expr()), facts) &&
                      !arith::can_prove(lt(slack->to_expr(), kManyRows), facts)))
      return limits[0];
  }
  return nullptr;
}

/// The condition that `limit` holds in all the lanes of a vector, which is tested at the first lane
/// or the last. Null if it is not linear in the lane.
Expr in_every_lane(const Expr& limit, const VarRef& lane, int lanes) {
  const int64_t step = arith::slack_along(limit, lane).step;
  if (step == 0 && uses(limit, lane)) return nullptr;
  return substitute(limit, {{lane, index_constant(step < 0 ? lanes - 1 : 0)}});
}

/// For each piece of a concatenation along the lanes, the condition that a whole vector lies in it.
/// Otherwise each vector would load from every piece under a mask, which is very slow outside
/// mapped memory.
Exprs pieces_of(const schedule::Nest& nest, const VarRef& lane, int lanes) {
  arith::Facts facts = nest.facts();
  const std::vector<NodeRef> in_scope = free_items(nest.body);
  const auto side_of = [&](const Expr& condition, bool side) -> Expr {
    const Exprs limits = limits_for(condition, side, facts);
    const bool is_cut = limits.size() == 1 && is_of_lanes(condition, lane, in_scope);
    return is_cut ? in_every_lane(limits[0], lane, lanes) : nullptr;
  };
  Exprs pieces;
  for_each<Call>(nest.body, [&](const Call& first) {
    Exprs found;
    std::vector<std::pair<Expr, Expr>> open{{&first, bool_constant(true)}};
    while (!open.empty()) {
      const auto [value, within] = open.back();
      open.pop_back();
      const Call* choice = as_call(value, Intrinsic::kIfThenElse);
      if (!choice || !side_of(choice->args[0], true) || !side_of(choice->args[0], false)) {
        if (contains<Load>(value)) found.push_back(within);
        continue;
      }
      for (const bool side : {false, true})
        open.emplace_back(choice->args[side ? 1 : 2], within & side_of(choice->args[0], side));
    }
    if (found.size() > std::max<size_t>(pieces.size(), 1)) pieces = std::move(found);
  });
  return pieces.size() * nest.body->size <= kMostCopiedNodes ? pieces : Exprs{};
}

/// The condition that a whole vector lies in the interior of a stencil: each boundary test that
/// guards loads goes the way that it does in the middle of the loops, and no periodic subscript
/// wraps. Null if there is no such test or subscript.
Expr interior_of(const schedule::Nest& nest, const RowOfVectors& row) {
  constexpr uint32_t kMaxBodySize = 1000;  // The most IR nodes in a body that gets a second copy.
  if (nest.body->size > kMaxBodySize) return nullptr;
  const VarRef& lane = row.lane;
  const int lanes = row.lanes;
  arith::Facts facts = nest.facts();
  facts.assume(all_of(nest.guards));
  const std::vector<NodeRef> in_scope = free_items(nest.body);
  Exprs limits;
  const auto add = [&](const Exprs& own) {
    for (const Expr& limit : own) {
      const Expr whole = in_every_lane(limit, lane, lanes);
      const auto is_it = [&](const Expr& known) { return same(known, whole); };
      if (whole && std::ranges::none_of(limits, is_it)) limits.push_back(whole);
    }
  };
  for_each<Call>(nest.body, [&](const Call& choice) {
    if (choice.op != Intrinsic::kIfThenElse || !is_of_lanes(choice.args[0], lane, in_scope)) return;
    for (const bool side : {true, false}) {
      const Exprs own = limits_for(choice.args[0], side, facts);
      const auto slack = own.size() == 1 ? arith::slack_of(own[0]) : std::nullopt;
      // A single limit separates two pieces. It marks an interior only if it fails within a vector
      // of the edge.
      const bool is_interior =
          slack ? arith::can_prove(le(-lanes, slack->to_expr()), facts) : own.size() > 1;
      if (is_interior && contains<Load>(choice.args[side ? 1 : 2])) add(own);
    }
  });
  for_each<Binary>(nest.body, [&](const Binary& wrap) {
    if (wrap.op != BinaryOp::kFloorMod || wrap.dtype != kIndex || wrap.is_volatile ||
        !is_of_lanes(&wrap, lane, in_scope))
      return;
    for (const Expr& place : {wrap.a, wrap.a - wrap.b}) {
      if (arith::can_prove(le(-lanes, place) & lt(place, wrap.b + lanes), facts))
        add({le(0, place), lt(place, wrap.b)});
    }
  });
  if (limits.empty()) return nullptr;
  for_each<Call>(nest.body, [&](const Call& choice) {
    if (choice.op != Intrinsic::kIfThenElse || !is_of_rows(choice.args[0], row, in_scope)) return;
    if (const Expr limit = limit_of_inner_rows(choice, facts)) add({limit});
  });
  const Expr interior = arith::simplify(all_of(limits), facts);
  return is_constant(interior) ? nullptr : interior;
}

/// The conditions that choose among the pieces of a concatenation, if they are the same for a whole
/// row. With `has_interior`, tests for the outermost rows are left to the interior's condition.
Exprs cases_of_rows(const schedule::Nest& nest, const RowOfVectors& row, bool has_interior) {
  arith::Facts facts = nest.facts();
  const std::vector<NodeRef> in_scope = free_items(nest.body);
  const auto is_case = [&](const Call& choice) {
    const Expr& condition = choice.args[0];
    return (as_binary(condition, BinaryOp::kLt) || as_binary(condition, BinaryOp::kEq)) &&
           is_of_rows(condition, row, in_scope) &&
           !(has_interior && limit_of_inner_rows(choice, facts));
  };
  Exprs cases;
  for_each<Call>(nest.body, [&](const Call& first) {
    Exprs chain;
    for (const Call* choice = as_call(&first, Intrinsic::kIfThenElse); choice && is_case(*choice);
         choice = as_call(choice->args[2], Intrinsic::kIfThenElse))
      chain.push_back(choice->args[0]);
    if (chain.size() > cases.size()) cases = std::move(chain);
  });
  const size_t copies = cases.size() * (has_interior ? 2 : 1);
  return copies * nest.body->size <= kMostCopiedNodes ? cases : Exprs{};
}

}  // namespace

void specialize_vectors(schedule::Schedule& s, const schedule::Nest& nest,
                        const RowOfVectors& row) {
  const Expr interior = row.is_long ? interior_of(nest, row) : nullptr;
  const Exprs cases = cases_of_rows(nest, row, static_cast<bool>(interior));
  if (interior) {
    s.specialize(row.lane, {interior});
  } else if (row.is_long && cases.empty()) {
    s.specialize(row.lane, pieces_of(nest, row.lane, row.lanes));
  }
  s.specialize(row.step, cases);
}

}  // namespace tenloom::autoschedule
