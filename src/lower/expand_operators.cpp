// Rewrites operators that LLVM lacks, or leaves undefined for some operands, into ones that it
// defines. Known bounds of the operands pick the cheapest form.
//
//     a // 8      ->   a >> 3
//     a // b      ->   a / b rounded toward zero, corrected for the signs, b == 0 and b == -1
//     a << n      ->   select(0 <= n < bits, a << n, 0)
//     min(x, y)   ->   select(x != x, NaN, select(x < y, x, y))
//     a * b + c   ->   mul_add(a, b, c), where the target has FMA
#include <bit>
#include <cmath>

#include "arith/scoped_rewriter.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/dots.h"
#include "lower/passes.h"

namespace tenloom::lower {

using namespace ir;
using arith::Interval;

namespace {

DType unsigned_like(const Expr& e) { return {kDLUInt, e->dtype.bits, e->dtype.lanes}; }

Expr with_values(const Expr& a, const Expr& b, FunctionRef<Expr(const Expr&, const Expr&)> use) {
  return with_value(
      a, [&](const Expr& x) { return with_value(b, [&](const Expr& y) { return use(x, y); }); });
}

Expr division(BinaryOp op, const Expr& a, const Expr& b, Interval a_range, Interval b_range) {
  const bool rounds_down = op == BinaryOp::kFloorDiv || op == BinaryOp::kFloorMod;
  const bool is_quotient = op == BinaryOp::kFloorDiv || op == BinaryOp::kDiv;
  const BinaryOp machine_op = is_quotient ? BinaryOp::kDiv : BinaryOp::kMod;
  const bool is_non_negative = a_range.lo >= 0 && b_range.lo >= 0;
  const auto power = static_cast<uint64_t>(b_range.is_point() && b_range.lo > 0 ? b_range.lo : 0);
  if (std::has_single_bit(power) && (rounds_down || is_non_negative)) {
    return is_quotient ? a >> std::countr_zero(power) : a & (b_range.lo - 1);
  }
  if (is_non_negative && b_range.lo > 0) {
    return cast(a->dtype, binary(machine_op, cast(unsigned_like(a), a), cast(unsigned_like(b), b)));
  }
  return with_values(a, b, [&](const Expr& x, const Expr& y) {
    // The machine traps on zero, and on the least integer over -1. Both divide by 1 instead.
    const Expr is_zero = b_range.lo > 0 ? bool_constant(false) : eq(y, 0);
    const Expr is_minus_one = b_range.lo >= 0 ? bool_constant(false) : eq(y, -1);
    return with_value(select(is_zero | is_minus_one, 1, y), [&](const Expr& divisor) {
      return with_value(binary(BinaryOp::kMod, x, divisor), [&](const Expr& rest) {
        const Expr overshoots =
            rounds_down && !is_non_negative ? ne(rest, 0) & lt(rest ^ y, 0) : bool_constant(false);
        if (!is_quotient) return select(overshoots, rest + y, rest);
        const Expr quotient = binary(BinaryOp::kDiv, x, divisor) - cast(x->dtype, overshoots);
        return select(is_zero, 0, select(is_minus_one, 0 - x, quotient));
      });
    });
  });
}

Expr shift(BinaryOp op, const Expr& a, const Expr& b, Interval count) {
  const int64_t bits = a->dtype.bits;
  if (count.lo >= 0 && count.hi < bits) return binary(op, a, b);
  return with_value(b, [&](const Expr& n) {
    const Expr fits = lt(cast(unsigned_like(n), n), bits);
    const Expr shifted = binary(op, a, select(fits, n, bits - 1));
    return op == BinaryOp::kShiftRight && a->dtype.is_signed() ? shifted : select(fits, shifted, 0);
  });
}

/// A float min or max that propagates NaN. The inner select is one instruction on x86, which gives
/// `y` if either operand is NaN.
Expr float_min_max(BinaryOp op, const Expr& a, const Expr& b) {
  const auto is_non_nan_constant = [](const Expr& e) {
    const auto* imm = (e.as<Broadcast>() ? e.as<Broadcast>()->value : e).as<FloatImm>();
    return imm && !std::isnan(imm->value);
  };
  if (is_non_nan_constant(b) && !is_non_nan_constant(a)) return float_min_max(op, b, a);
  return with_values(a, b, [&](const Expr& x, const Expr& y) {
    const Expr chosen = select(op == BinaryOp::kMin ? lt(x, y) : lt(y, x), x, y);
    // The NaN is a constant: with `x` there, LLVM would merge the selects and lose that
    // instruction.
    return is_non_nan_constant(x) ? chosen
                                  : select(ne(x, x), float_constant(x->dtype, NAN), chosen);
  });
}

/// If `dots` is a chain of dots that accumulates from zero, returns the same chain accumulating
/// from `sum`, which saves an addition. Otherwise null.
Expr with_accumulator(const Expr& sum, const Expr& dots) {
  const Call* last = as_call(dots, Intrinsic::kDot);
  if (!last) return nullptr;
  const Expr& accumulator = last->args[0];
  const Expr start =
      same(accumulator, constant(last->dtype, 0)) ? sum : with_accumulator(sum, accumulator);
  return start ? with(*last, [&](Call& c) { c.args[0] = start; }) : nullptr;
}

class Expander final : public arith::ScopedRewriter {
 public:
  Expander(arith::Facts& facts, const Target& target) : ScopedRewriter(facts), target_(target) {}

  Expr expr(const Expr& e) override {
    if (const auto* op = e.as<Binary>()) return expand(*op, expr(op->a), expr(op->b));
    Expr result = ScopedRewriter::expr(e);
    originals_.emplace(result, e);
    if (const Call* op = as_call(result, Intrinsic::kRsqrt))
      return 1 / call(Intrinsic::kSqrt, op->args);
    if (const Call* op = as_call(result, Intrinsic::kPack)) return expanded_pack(*op);
    if (const Call* op = as_call(result, Intrinsic::kDot)) {
      const bool is_instruction = op->dtype.is_vector() && instruction_for(*op, target_);
      return is_instruction ? result : expanded_dot(*op);
    }
    return result;
  }

 private:
  Expr as_fact(const Expr& e) override {
    const auto found = originals_.find(e);
    return found == originals_.end() ? e : found->second;
  }

  Expr expand(const Binary& e, const Expr& a, const Expr& b) {
    if (e.op == BinaryOp::kAdd) {
      if (Expr dots = with_accumulator(a, b)) return dots;
    }
    Expr result = a->dtype.is_float() ? float_operator(e.op, a, b) : integer_operator(e, a, b);
    if (result->dtype == kIndex || result->dtype == kBool) originals_.emplace(result, &e);
    return result;
  }

  Expr float_operator(BinaryOp op, const Expr& a, const Expr& b) const {
    if (op == BinaryOp::kMin || op == BinaryOp::kMax) return float_min_max(op, a, b);
    if (op == BinaryOp::kAdd && target_.has_fma()) {
      if (const Binary* m = as_binary(b, BinaryOp::kMul))
        return call(Intrinsic::kMulAdd, {m->a, m->b, a});
      if (const Binary* m = as_binary(a, BinaryOp::kMul))
        return call(Intrinsic::kMulAdd, {m->a, m->b, b});
    }
    return binary(op, a, b);
  }

  Expr integer_operator(const Binary& e, const Expr& a, const Expr& b) const {
    using enum BinaryOp;
    if (e.op == kShiftLeft || e.op == kShiftRight) return shift(e.op, a, b, facts().bounds(e.b));
    if (e.op != kDiv && e.op != kMod && e.op != kFloorDiv && e.op != kFloorMod)
      return binary(e.op, a, b);
    return division(e.op, a, b, facts().bounds(e.a), facts().bounds(e.b));
  }

  const Target& target_;
  // Maps each expanded expression to its original. Facts are recorded about the originals, since
  // the prover understands those.
  std::unordered_map<Expr, Expr> originals_;
};

}  // namespace

Stmt expand_operators(const Stmt& body, const Target& target) {
  arith::Facts facts;
  return Expander(facts, target).stmt(body);
}

}  // namespace tenloom::lower
