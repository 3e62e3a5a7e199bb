#include "schedule/algebra.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

bool may_agree(const Expr& a, const Expr& b) {
  if (!is_constant(a) || !is_constant(b)) return true;
  if (!a->dtype.is_float()) return as_int(a) == as_int(b);
  const double x = a.as<FloatImm>()->value;
  const double y = b.as<FloatImm>()->value;
  const double tolerance = a->dtype.is_half() ? 3e-2 : 1e-4;
  return x == y || (std::isnan(x) && std::isnan(y)) ||
         std::abs(x - y) <= tolerance * (1 + std::abs(x));
}

}  // namespace

Algebra algebra_of(const Reducer& reducer) {
  if (simple_operator(reducer)) return Algebra::kCommutative;
  constexpr int kTrials = 100;
  std::minstd_rand random;
  const auto sample = [&] {
    return transformed(reducer.rhs, [&](const VarRef& var) {
      const auto number = static_cast<int64_t>(random() % 4);
      return constant(var->dtype, var->dtype.is_bool() ? number % 2 : number + 1);
    });
  };
  const auto f = [&](const Exprs& a, const Exprs& b) { return apply_reducer(reducer, a, b); };
  const auto agree = [](const Exprs& a, const Exprs& b) {
    return std::ranges::equal(a, b, may_agree);
  };
  const Exprs& none = reducer.identity;
  Algebra algebra = Algebra::kCommutative;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Exprs start = f(none, sample());
    const Exprs a = sample();
    const Exprs b = sample();
    const Exprs in_order = f(f(start, a), b);
    if (!agree(in_order, f(start, f(f(none, a), b))) || !agree(start, f(start, none)))
      return Algebra::kOrdered;
    if (!agree(in_order, f(f(start, b), a))) algebra = Algebra::kAssociative;
  }
  return algebra;
}

Exprs neutral_values(const Reducer& reducer) {
  const auto op = simple_operator(reducer);
  return op ? Exprs{identity_of(*op, reducer.result[0]->dtype)} : reducer.identity;
}

}  // namespace tenloom::schedule
