#include "autoschedule/arithmetic.h"

#include "arith/simplify.h"
#include "graph/access.h"
#include "ir/build.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;

namespace {

Expr through_reciprocal(const Expr& a, const Expr& b) {
  const Expr size = call(Intrinsic::kAbs, {b});
  const Expr is_moderate =
      lt(float_constant(b->dtype, 0x1p-60), size) & lt(size, float_constant(b->dtype, 0x1p60));
  const Expr corrected = with_value(a * (1 / b), [&](const Expr& rough) {
    const Expr rest = call(Intrinsic::kMulAdd, {rough, negate(b), a});
    return with_value(call(Intrinsic::kMulAdd, {rest, 1 / b, rough}), [&](const Expr& exact) {
      // The correction would spoil an infinity, and the sign of a zero.
      return select(lt(exact, 0) | lt(0, exact), exact, rough);
    });
  });
  return if_then_else(is_moderate, corrected, a / b);
}

/// The least and the greatest value, for an int32 that is made of shorter integers.
arith::Interval range_of(const Expr& e) {
  const auto* conversion = e.as<Cast>();
  const DType from = conversion ? conversion->value->dtype : e->dtype;
  if (from.is_integer() && from.bits <= 16) return arith::Interval::of(from);
  if (const auto value = as_int(e)) return arith::Interval::point(*value);
  const bool adds = as_binary(e, BinaryOp::kAdd);
  if (!adds && !as_binary(e, BinaryOp::kSub)) return arith::Interval::of(kInt32);
  const arith::Interval a = range_of(e.as<Binary>()->a);
  const arith::Interval b = range_of(e.as<Binary>()->b);
  return adds ? a + b : a - b;
}

}  // namespace

void hoist_reciprocals(Nest& stage, const Machine& machine) {
  const Loops loops = nontrivial(stage.loops);
  if (!machine.has_fma || !stage.reduction.empty() || loops.empty() ||
      estimate(loops.back().extent) < 2 * machine.vector_bytes / kFloat32.bytes()) {
    return;
  }
  const VarRef along = loops.back().var;
  stage.body = rewrite<Binary>(stage.body, [&](const Binary& e) -> Expr {
    if (e.op != BinaryOp::kDiv || (e.dtype != kFloat32 && e.dtype != kFloat64) ||
        !uses(e.a, along) || uses(e.b, along)) {
      return nullptr;
    }
    return with_value(e.b, [&](const Expr& b) {
      return with_value(e.a, [&](const Expr& a) { return through_reciprocal(a, b); });
    });
  });
}

void pair_short_products(Nest& stage, const Machine& machine) {
  const Combine& step = *stage.body.as<Combine>();
  const Binary* times = as_binary(step.values[0], BinaryOp::kMul);
  const auto is_short = [](const Expr& e) { return range_of(e).fits(kInt16); };
  if (!machine.multiplies_pairs || simple_operator(*step.reducer) != BinaryOp::kAdd || !times ||
      times->dtype != kInt32 || !is_short(times->a) || !is_short(times->b) ||
      !stage.guards.empty()) {
    return;
  }

  const Loop longest = std::ranges::max(stage.reduction_loops(), {},
                                        [](const Loop& loop) { return estimate(loop.extent); });
  const auto paired = [&](const Expr& factor) {
    const Expr next = longest.var * 2 + 1;
    const Expr high =
        if_then_else(lt(next, longest.extent), substitute(factor, {{longest.var, next}}), 0);
    return (substitute(factor, {{longest.var, longest.var * 2}}) & 0xffff) | (high << 16);
  };
  const Expr value = call(Intrinsic::kDotPairs, {paired(times->a), paired(times->b)});
  stage.loops[stage.position(longest.var)].extent = arith::simplify(ceil_div(longest.extent, 2));
  arith::Facts facts = stage.facts();
  stage.body = with(step, [&](Combine& c) { c.values = {arith::simplify(value, facts)}; });
}

}  // namespace tenloom::autoschedule
