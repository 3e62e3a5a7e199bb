#include "autoschedule/windows.h"

#include <algorithm>

#include "arith/simplify.h"
#include "graph/access.h"
#include "graph/run.h"
#include "ir/build.h"
#include "ir/dots.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using arith::Polynomial;
using schedule::Nest;

namespace {

/// Finds coordinates for an operand: one for each combination of loops that a subscript makes.
class Coordinates {
 public:
  explicit Coordinates(const Nest& nest) : nest_(nest) {}

  /// Adds a coordinate for `subscript`, if it is a linear combination of loops that no other
  /// coordinate has taken.
  void add(const Expr& subscript) {
    Polynomial combination;
    const Polynomial whole = Polynomial::of(arith::simplify(subscript));
    for (const Loop& loop : nest_.loops) {
      if (!uses(subscript, loop.var)) continue;
      const int64_t step = whole.stepping(loop.var).step;
      if (step == 0 || has(taken_, loop.var)) return;
      combination = combination + Polynomial::atom(loop.var) * step;
    }
    combination = combination.tightened();
    const auto unit = std::ranges::find(combination.terms(), 1, &Polynomial::Term::coefficient);
    if (unit == combination.terms().end()) return;

    const VarRef eliminated = downcast<Var>(unit->factors[0]);
    const VarRef coordinate = copy_var(eliminated);
    Polynomial extent = 1;
    Polynomial position = combination;
    for (const Polynomial::Term& term : combination.terms()) {
      taken_.push_back(downcast<Var>(term.factors[0]));
      const Polynomial reach =
          (Polynomial::of(nest_.extent(taken_.back())) - 1) * std::abs(term.coefficient);
      extent = extent + reach;
      if (term.coefficient < 0) position = position + reach;
    }
    loops.push_back({coordinate, arith::simplify(max(extent.to_expr(), 0))});
    positions.push_back(position.to_expr());
    from_loops[eliminated] = coordinate - (position - Polynomial::atom(eliminated)).to_expr();
  }

  Loops loops;              // One for each coordinate.
  Exprs positions;          // Each coordinate, in terms of the nest's loops.
  Substitution from_loops;  // For each, one of the nest's loops in terms of the coordinate.

 private:
  const Nest& nest_;
  Vars taken_;
};

/// Whether no loop reads the operand contiguously, and a spatial loop has a stride of 2 or 3.
bool skips_elements(const Expr& operand, const Nest& nest) {
  const Access read = reads_in(operand, nest)[0];
  const auto has_stride = [&](const Loops& loops, int64_t elements) {
    return std::ranges::any_of(
        nontrivial(loops), [&](const Loop& loop) { return read.has_stride(loop.var, elements); });
  };
  return !has_stride(nest.loops, 1) &&
         (has_stride(nest.spatial_loops(), 2) || has_stride(nest.spatial_loops(), 3));
}

/// A stage of `loops` that stores `value`. `nest` reads it at `positions`, in place of `operand`.
Nest computed_once(Nest& nest, const Expr& operand, const Loops& loops, const Expr& value,
                   const Exprs& positions) {
  Nest stage;
  stage.name = nest.name + "_input";
  stage.loops = loops;
  // What was proved about the subscripts holds only if the nest has any points.
  for (const Loop& loop : nest.loops) {
    if (!is_constant(loop.extent)) stage.guards.push_back(lt(0, loop.extent));
  }
  const BufferRef buffer =
      make<Buffer>(stage.name, value->dtype, extents_of(stage.loops), "global");
  stage.body = store(buffer, point_of(stage.loops), value);
  replace_in_body(nest, operand, load(buffer, positions));
  return stage;
}

}  // namespace

Nest transpose_rows_once(Nest& nest, const Expr& operand) {
  const Expr value = substitute(operand, unit_loops_at_zero(nest.loops));
  Loops loops = loops_used(nest.loops, value);
  std::ranges::stable_partition(loops, [&](const Loop& loop) { return !nest.reduces(loop.var); });
  Nest stage = computed_once(nest, operand, loops, value, point_of(loops));
  stage.renew_loops(0);
  return stage;
}

std::optional<Nest> compute_windows_once(Nest& nest, const Expr& operand) {
  // A position that no window reaches must not fail a bounds check.
  bool is_checked = false;
  for_each<Call>(operand, [&](const Call& c) { is_checked |= c.op == Intrinsic::kCheckIndex; });
  const bool is_worth_it =
      slides(operand, nest) ? !is_load(operand) : skips_elements(operand, nest);
  if (is_checked || !is_worth_it) return std::nullopt;

  const Substitution unit_loops = unit_loops_at_zero(nest.loops);
  const Expr varying = substitute(operand, unit_loops);
  Coordinates coordinates(nest);
  for_each<Load>(varying, [&](const Load& read) {
    for (const Expr& subscript : read.indices) coordinates.add(subscript);
  });
  for (const Loop& loop : nest.loops) {
    if (uses(varying, loop.var)) coordinates.add(loop.var);
  }
  const Expr value = arith::simplify(substitute(varying, coordinates.from_loops));
  const auto remains = [&](const Loop& loop) { return uses(value, loop.var); };
  if (std::ranges::any_of(nest.loops, remains)) return std::nullopt;

  return computed_once(nest, operand, coordinates.loops, value, coordinates.positions);
}

}  // namespace tenloom::autoschedule
