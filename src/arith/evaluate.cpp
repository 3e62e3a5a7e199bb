// An interpreter for scalar expressions, on top of the builders' constant folding.
#include "arith/evaluate.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::arith {

using namespace ir;

namespace {

std::optional<double> math_function(Intrinsic op, double x, double y) {
  using enum Intrinsic;
  switch (op) {
    case kFloor: return std::floor(x);
    case kCeil: return std::ceil(x);
    case kTrunc: return std::trunc(x);
    case kSqrt: return std::sqrt(x);
    case kExp: return std::exp(x);
    case kExp2: return std::exp2(x);
    case kExpm1: return std::expm1(x);
    case kLog: return std::log(x);
    case kLog2: return std::log2(x);
    case kLog10: return std::log10(x);
    case kLog1p: return std::log1p(x);
    case kSin: return std::sin(x);
    case kCos: return std::cos(x);
    case kTan: return std::tan(x);
    case kAsin: return std::asin(x);
    case kAcos: return std::acos(x);
    case kAtan: return std::atan(x);
    case kSinh: return std::sinh(x);
    case kCosh: return std::cosh(x);
    case kTanh: return std::tanh(x);
    case kAsinh: return std::asinh(x);
    case kAcosh: return std::acosh(x);
    case kAtanh: return std::atanh(x);
    case kErf: return std::erf(x);
    case kAbs: return std::abs(x);
    case kRound: return std::nearbyint(x);
    case kRsqrt: return 1 / std::sqrt(x);
    case kSigmoid: return 1 / (1 + std::exp(-x));
    case kExp10: return std::pow(10, x);
    case kCopySign: return std::copysign(x, y);
    case kPow: return std::pow(x, y);
    case kFmod: return std::fmod(x, y);
    case kAtan2: return std::atan2(x, y);
    case kHypot: return std::hypot(x, y);
    default: return std::nullopt;
  }
}

class Evaluator final : public Rewriter {
 public:
  explicit Evaluator(FunctionRef<Expr(const Expr&)> input) : input_(input) {}

  Expr expr(const Expr& e) override {
    if (e.as<Var>() || e.as<Load>() || e.as<TensorRead>()) return input_(e);
    if (const auto* local = e.as<Let>())
      return expr(substitute(local->body, {{local->var, expr(local->value)}}));
    Expr folded = children(e);
    const auto* function = folded.as<Call>();
    if (!function || !is_operator(function->op) ||
        !std::ranges::all_of(function->args, is_constant))
      return folded;
    const Expr& first = function->args.front();
    if (!first->dtype.is_float())
      return function->op == Intrinsic::kAbs ? max(first, negate(first)) : folded;
    const auto value = math_function(function->op, first.as<FloatImm>()->value,
                                     function->args.back().as<FloatImm>()->value);
    return value ? float_constant(folded->dtype, *value) : folded;
  }

 private:
  FunctionRef<Expr(const Expr&)> input_;
};

}  // namespace

Expr evaluate(const Expr& e, FunctionRef<Expr(const Expr&)> input) {
  return Evaluator(input).expr(e);
}

}  // namespace tenloom::arith
