// Tests a reducer's associativity and commutativity on random operands.
#include "schedule/algebra.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <unordered_map>

#include "arith/evaluate.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

double value_of(const Expr& number) {
  return number.as<FloatImm>() ? number.as<FloatImm>()->value
                               : static_cast<double>(number.as<IntImm>()->value);
}

/// Random operands for a reducer, and its results for them.
class Trials {
 public:
  explicit Trials(const Reducer& reducer) : reducer_(reducer) {
    for (const Expr& result : reducer.result) {
      for_each<ExprNode>(result, [this](const ExprNode& e) { note(&e); });
    }
  }

  /// Starts a new trial. What the reducer reads other than its operands gets new values.
  void next() {
    inputs_.clear();
    largest_ = 0;
    is_wide_ = !is_wide_;
  }

  Exprs sample() {
    Exprs values;
    for (size_t i = 0; i < reducer_.rhs.size(); ++i) {
      const auto is_in = [&](const Expr& e) {
        return uses(e, reducer_.lhs[i]) || uses(e, reducer_.rhs[i]);
      };
      // An operand stays positive if it appears in a divisor, as a weight or a count does, or if
      // its identity is -1, as the position in an argmax has.
      const bool is_positive =
          std::ranges::any_of(divisors_, is_in) || is_int(reducer_.identity[i], -1);
      values.push_back(number(reducer_.rhs[i]->dtype, is_wide_ && !is_positive));
    }
    return values;
  }

  Exprs combined(const Exprs& a, const Exprs& b) {
    return transformed(apply_reducer(reducer_, a, b), [this](const Expr& e) {
      return arith::evaluate(e, [this](const Expr& input) {
        Expr& value = inputs_[input];
        if (!value) value = number(input->dtype, false);
        return value;
      });
    });
  }

  /// Whether two results are equal up to rounding. Overflow in a wide trial counts as agreement,
  /// since it says nothing about the order.
  bool agree(const Exprs& first, const Exprs& second) const {
    return std::ranges::equal(first, second, [this](const Expr& a, const Expr& b) {
      if (!is_constant(a) || !is_constant(b)) return false;
      if (!a->dtype.is_float()) return as_int(a) == as_int(b);
      const double tolerance = a->dtype.is_half() ? 3e-2 : 1e-4;
      const double gap = std::abs(value_of(a) - value_of(b));
      if (std::isfinite(gap)) return gap <= tolerance * (largest_ + std::abs(value_of(a)));
      return is_wide_ || same(a, b) || (std::isnan(value_of(a)) && std::isnan(value_of(b)));
    });
  }

 private:
  static constexpr int64_t kSmall = 4;

  void note(const Expr& e) {
    constexpr double kLargest = 0x1p62;
    if (const Binary* quotient = as_binary(e, BinaryOp::kDiv)) divisors_.push_back(quotient->b);
    if (const Binary* quotient = as_binary(e, BinaryOp::kFloorDiv))
      divisors_.push_back(quotient->b);
    const double size = is_constant(e) ? std::abs(value_of(e)) : 0;
    if (size > kSmall && size < kLargest) thresholds_.push_back(static_cast<int64_t>(size));
  }

  int64_t below(size_t limit) { return static_cast<int64_t>(random_() % limit); }

  Expr number(DType dtype, bool is_wide) {
    if (dtype.is_bool()) return constant(dtype, below(2));
    int64_t size = is_wide ? below(kSmall) : below(kSmall) + 1;
    if (is_wide && !thresholds_.empty() && below(2) == 0)
      size += thresholds_[below(thresholds_.size())] - 2;
    const bool is_negative = is_wide && (dtype.is_float() || dtype.is_signed()) && below(2) == 0;
    largest_ = std::max(largest_, static_cast<double>(size));
    return constant(dtype, is_negative ? -size : size);
  }

  const Reducer& reducer_;
  Exprs divisors_;
  std::vector<int64_t> thresholds_;
  std::minstd_rand random_;
  std::unordered_map<Expr, Expr> inputs_;
  double largest_ = 0;
  /// Trials alternate between a wide range, and a few small positive numbers that give many ties.
  bool is_wide_ = false;
};

}  // namespace

Algebra algebra_of(const Reducer& reducer) {
  if (simple_operator(reducer)) return Algebra::kCommutative;
  constexpr int kTrials = 300;
  Trials trials(reducer);
  const auto f = [&](const Exprs& a, const Exprs& b) { return trials.combined(a, b); };
  const Exprs& identity = reducer.identity;
  Algebra algebra = Algebra::kCommutative;
  for (int trial = 0; trial < kTrials; ++trial) {
    trials.next();
    const Exprs start = f(identity, trials.sample());
    const Exprs a = trials.sample();
    const Exprs b = trials.sample();
    const Exprs in_order = f(f(start, a), b);
    const Exprs regrouped = f(start, f(f(identity, a), b));
    if (!trials.agree(in_order, regrouped) || !trials.agree(start, f(start, identity)))
      return Algebra::kOrdered;
    if (!trials.agree(in_order, f(f(start, b), a))) algebra = Algebra::kAssociative;
  }
  return algebra;
}

}  // namespace tenloom::schedule
