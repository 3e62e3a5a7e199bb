#include "autoschedule/band.h"

#include <cmath>

#include "arith/polynomial.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace ir;

namespace {

/// The greatest value of `bound` over the loops, if it is linear in them. Otherwise null.
Expr greatest(arith::Polynomial bound, const Loops& loops) {
  for (const Loop& loop : loops) {
    if (!uses(bound.to_expr(), loop.var)) continue;
    const auto [slope, rest] = bound.stepping(loop.var);
    if (slope == 0) return nullptr;
    bound = slope < 0 ? rest : rest + (arith::Polynomial::of(loop.extent) - 1) * slope;
  }
  return arith::simplify(bound.to_expr());
}

Masked as_masked(const Expr& e) {
  if (same(e, constant(e->dtype, 0))) return Masked::kZero;
  const auto* number = e.as<FloatImm>();
  return number && number->value == -INFINITY ? Masked::kMinusInfinity : Masked::kUnknown;
}

/// Conditions that all hold wherever `condition` is `wanted`.
Exprs necessary_for(const Expr& condition, bool wanted) {
  const Binary* both = as_binary(condition, wanted ? BinaryOp::kAnd : BinaryOp::kOr);
  if (both) return joined({necessary_for(both->a, wanted), necessary_for(both->b, wanted)});
  if (condition->is_volatile) return {};
  return {wanted ? condition : arith::simplify(logical_not(condition))};
}

}  // namespace

std::optional<Band> band_of(const Call& choice, const VarRef& column, const Loops& tile) {
  const bool masks_else_side = as_masked(choice.args[2]) != Masked::kUnknown;
  Band band{nullptr, nullptr, as_masked(choice.args[masks_else_side ? 2 : 1])};
  if (band.value == Masked::kUnknown) return std::nullopt;
  for (const Expr& limit : necessary_for(choice.args[0], masks_else_side)) {
    const auto [step, slack] = arith::slack_along(limit, column);
    const Expr reach = std::abs(step) == 1 ? greatest(slack, tile) : nullptr;
    if (reach && step < 0) band.end = arith::simplify(reach + 1);
    if (reach && step > 0) band.first = arith::simplify(negate(reach));
  }
  return band.first || band.end ? std::optional(band) : std::nullopt;
}

}  // namespace tenloom::autoschedule
