// The derivative of each operator and intrinsic. Here `y` is its value, and `g` its cotangent.
#include "te/gradient/derivatives.h"

#include <numbers>

#include "ir/build.h"
#include "runtime/text.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

/// `gradient * factor`. A constant goes into one factor of a product, so that a product of two
/// tensors keeps the form of a contraction.
Expr times(const Expr& gradient, const Expr& factor) {
  const Binary* factors = is_constant(factor) ? as_binary(gradient, BinaryOp::kMul) : nullptr;
  if (!factors) return gradient * factor;
  return is_constant(factors->b) ? factors->a * (factors->b * factor)
                                 : times(factors->a, factor) * factors->b;
}

Expr negated(const Expr& gradient) { return times(gradient, constant(gradient->dtype, -1)); }

Expr sign(const Expr& x) {
  return select(ne(x, 0), call(Intrinsic::kCopySign, {constant(x->dtype, 1), x}), 0);
}

/// At a tie each operand gets half, so that the kinks of `max(x, 0)` and `abs(x)` can cancel.
OperandGradient min_max_gradient(BinaryOp op, const Expr& x, const Expr& other, const Expr& g) {
  const Expr& low = op == BinaryOp::kMax ? x : other;
  const Expr& high = op == BinaryOp::kMax ? other : x;
  return {x, g * select(eq(x, other), float_constant(g->dtype, 0.5), 1),
          logical_not(lt(low, high))};
}

std::vector<OperandGradient> binary_gradients(const Binary& e, const Expr& y, const Expr& g) {
  switch (e.op) {
    case BinaryOp::kAdd: return {{e.a, g}, {e.b, g}};
    case BinaryOp::kSub: return {{e.a, g}, {e.b, negated(g)}};
    case BinaryOp::kMul:
      if (e.a == e.b) return {{e.a, times(g, constant(g->dtype, 2)) * e.a}};
      return {{e.a, times(g, e.b)}, {e.b, times(g, e.a)}};
    case BinaryOp::kDiv: return {{e.a, g / e.b}, {e.b, negated(g) * (y / e.b)}};
    default: return {min_max_gradient(e.op, e.a, e.b, g), min_max_gradient(e.op, e.b, e.a, g)};
  }
}

/// The derivative at `x` of a function of one argument, whose value there is `y`. Null if the
/// function is piecewise constant.
Expr derivative_of(Intrinsic op, const Expr& x, const Expr& y) {
  using enum Intrinsic;
  const auto number = [&](double value) { return float_constant(x->dtype, value); };
  const auto root = [](const Expr& value) { return call(kSqrt, {value}); };
  // clang-format off
  switch (op) {
    case kAbs:     return sign(x);
    case kSqrt:    return number(0.5) / y;
    case kRsqrt:   return number(-0.5) * y * y * y;
    case kSigmoid: return y * (1 - y);
    case kExp:     return y;
    case kExp2:    return y * number(std::numbers::ln2);
    case kExp10:   return y * number(std::numbers::ln10);
    case kExpm1:   return call(kExp, {x});
    case kLog:     return 1 / x;
    case kLog2:    return number(std::numbers::log2e) / x;
    case kLog10:   return number(std::numbers::log10e) / x;
    case kLog1p:   return 1 / (x + 1);
    case kSin:     return call(kCos, {x});
    case kCos:     return negate(call(kSin, {x}));
    case kTan:     return 1 + y * y;
    case kAsin:    return 1 / root((1 - x) * (1 + x));
    case kAcos:    return -1 / root((1 - x) * (1 + x));
    case kAtan:    return 1 / (1 + x * x);
    case kSinh:    return call(kCosh, {x});
    case kCosh:    return call(kSinh, {x});
    case kTanh:    return 1 - y * y;
    case kAsinh:   return 1 / call(kHypot, {x, number(1)});
    case kAcosh:   return 1 / (root(x - 1) * root(x + 1));
    case kAtanh:   return 1 / ((1 - x) * (1 + x));
    case kErf:     return number(2 * std::numbers::inv_sqrtpi) * call(kExp, {negate(x * x)});
    default:       return nullptr;
  }
  // clang-format on
}

std::vector<OperandGradient> call_gradients(const Call& e, const Expr& y, const Expr& g) {
  using enum Intrinsic;
  const Expr& a = e.args[0];
  if (e.args.size() == 1) {
    const Expr slope = derivative_of(e.op, a, y);
    return slope ? std::vector<OperandGradient>{{a, g * slope}} : std::vector<OperandGradient>{};
  }
  const Expr& b = e.args[1];
  switch (e.op) {
    case kIfThenElse:
    case kSelect: return {{b, g, a}, {e.args[2], g, logical_not(a)}};
    case kMulAdd: return {{a, times(g, b)}, {b, times(g, a)}, {e.args[2], g}};
    case kCopySign: return {{a, g * (sign(a) * sign(y))}};
    case kPow:
      return {{a, g * (b * call(kPow, {a, b - 1})), ne(a, 0) | ne(b, 0)},
              {b, g * (y * call(kLog, {a})), ne(a, 0)}};
    case kFmod: return {{a, g}, {b, negated(g) * call(kRound, {(a - y) / b})}};
    case kAtan2: {
      const Expr squares = a * a + b * b;
      return {{a, g * (b / squares), ne(squares, 0)},
              {b, negated(g) * (a / squares), ne(squares, 0)}};
    }
    case kHypot: return {{a, g * (a / y), ne(y, 0)}, {b, g * (b / y), ne(y, 0)}};
    case kNextAfter: return {{a, g}};
    default: bug("no derivative of ", info(e.op).name);
  }
}

}  // namespace

std::vector<OperandGradient> operand_gradients(const Expr& e, const Expr& result,
                                               const Expr& gradient) {
  if (const auto* op = e.as<Binary>()) return binary_gradients(*op, result, gradient);
  if (const auto* function = e.as<Call>()) return call_gradients(*function, result, gradient);
  const auto* conversion = e.as<Cast>();
  if (!conversion || !conversion->value->dtype.is_float()) return {};
  // The cotangent keeps the wider dtype, and is narrowed only once it has been summed.
  return {{conversion->value, cast(promote(gradient->dtype, conversion->value->dtype), gradient)}};
}

}  // namespace tenloom::te::graph
