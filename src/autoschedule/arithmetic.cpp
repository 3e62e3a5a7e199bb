#include "autoschedule/arithmetic.h"

#include "arith/simplify.h"
#include "graph/access.h"
#include "ir/build.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;

namespace {

/// `a / b` by way of `1 / b`. A divisor of extreme magnitude still takes a real division.
Expr through_reciprocal(const Expr& a, const Expr& b) {
  const Expr size = call(Intrinsic::kAbs, {b});
  const Expr is_moderate =
      lt(float_constant(b->dtype, 0x1p-60), size) & lt(size, float_constant(b->dtype, 0x1p60));
  const Expr corrected = with_value(a * (1 / b), [&](const Expr& rough) {
    const Expr rest = call(Intrinsic::kMulAdd, {rough, negate(b), a});
    return with_value(call(Intrinsic::kMulAdd, {rest, 1 / b, rough}), [&](const Expr& exact) {
      // The correction would turn an infinity into NaN, and lose the sign of a zero.
      return select(lt(exact, 0) | lt(0, exact), exact, rough);
    });
  });
  return if_then_else(is_moderate, corrected, a / b);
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

}  // namespace tenloom::autoschedule
