// Records assumptions, and computes bounds by interval arithmetic. Proofs are in prover.cpp.
#include "arith/facts.h"

#include <algorithm>
#include <bit>

#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::arith {

using namespace ir;

namespace {

// No tensor has an extent beyond this, and sums of a few such sizes stay finite.
constexpr int64_t kMaxSize = int64_t{1} << 60;
// Bounding a data expression of more nodes than this is seldom worth its cost.
constexpr uint32_t kMaxBoundedSize = 500;
// The most nodes in a bound value that is remembered as an equation. A larger value was given a
// name because it is too large to reason with.
constexpr uint32_t kMaxRememberedSize = 12;

}  // namespace

Facts::Scope::~Scope() {
  facts_.ranges_.resize(ranges_);
  facts_.inequalities_.resize(inequalities_);
  facts_.truths_.resize(truths_);
}

void Facts::assume_range(const VarRef& var, const Expr& extent) {
  // The variable of a loop that may be empty must not be known to be zero. The loads that use it
  // would then look loop-invariant, and be hoisted to where they run even if the loop does not.
  const Interval count = bounds(extent);
  const int64_t last = (count - Interval::point(1)).hi;
  ranges_.push_back({var, {0, std::max<int64_t>(last, count.lo > 0 ? 0 : 1)}});
  if (is_constant(extent) || extent->is_volatile) return;
  assume_non_negative(Polynomial::of(extent) - Polynomial::atom(var) - 1);
}

void Facts::assume_ranges(const Loops& loops) {
  for (const Loop& loop : loops) assume_range(loop.var, loop.extent);
}

void Facts::assume_equal(const VarRef& var, const Expr& value) {
  if (!var->dtype.is_integer()) return;
  ranges_.push_back({var, bounds(value)});
  if (var->dtype != kIndex || value->size > kMaxRememberedSize || value->is_volatile) return;
  const Polynomial difference = Polynomial::of(value) - Polynomial::atom(var);
  inequalities_.push_back(difference);
  inequalities_.push_back(difference * -1);
}

void Facts::assume(const Expr& condition, bool holds) {
  if (const Call* negation = as_call(condition, Intrinsic::kNot)) {
    assume(negation->args[0], !holds);
  } else if (const Binary* both = as_binary(condition, holds ? BinaryOp::kAnd : BinaryOp::kOr)) {
    assume(both->a, holds);
    assume(both->b, holds);
  } else if (const Call* lazy = as_call(condition, Intrinsic::kIfThenElse);
             lazy && is_int(lazy->args[holds ? 2 : 1], holds ? 0 : 1)) {
    // This is a short-circuit `and` that holds, or a short-circuit `or` that does not.
    assume(lazy->args[0], holds);
    assume(lazy->args[holds ? 1 : 2], holds);
  } else if (condition->is_volatile) {
    return;
  } else if (const auto slack = slack_of(condition)) {
    assume_non_negative(holds ? *slack : *slack * -1 - 1);
  } else {
    truths_.emplace_back(condition, holds);
    const Binary* equal = as_binary(condition, holds ? BinaryOp::kEq : BinaryOp::kNe);
    const Binary* unequal = as_binary(condition, holds ? BinaryOp::kNe : BinaryOp::kEq);
    if (equal && equal->a->dtype == kIndex) assume(le(equal->a, equal->b) & le(equal->b, equal->a));
    if (!unequal || unequal->a->dtype != kIndex) return;
    // With a != b, a known a >= b becomes a > b.
    const Polynomial difference = Polynomial::of(unequal->a) - Polynomial::of(unequal->b);
    for (const Polynomial& side : {difference, difference * -1}) {
      if (proves_non_negative(side)) assume_non_negative(side - 1);
    }
  }
}

void Facts::assume_non_negative(const Polynomial& slack) {
  const Polynomial p = slack.tightened();
  if (p.terms().empty()) return;
  if (const Expr atom = p.sole_atom()) {
    ranges_.push_back({atom, {-p.constant(), INT64_MAX}});
  } else if (const Expr negated = (p * -1).sole_atom()) {
    ranges_.push_back({negated, {INT64_MIN, p.constant()}});
  }
  inequalities_.push_back(p);
  // If p is negative without some term, that term is positive, and so none of its factors is zero.
  for (const Polynomial::Term& term : p.terms()) {
    if (term.coefficient < 0 || bounds(p - Polynomial::term(term)).hi >= 0) continue;
    const bool is_alone = term.factors.size() == 1;
    for (const Expr& factor : term.factors) {
      if (is_alone || bounds(factor).lo >= 0) assume_positive_factor(factor);
    }
  }
}

void Facts::assume_positive_factor(const Expr& atom) {
  ranges_.push_back({atom, {1, INT64_MAX}});
  const auto* op = atom.as<Binary>();
  if (!op) return;
  const Polynomial a = Polynomial::of(op->a);
  const Polynomial b = Polynomial::of(op->b);
  if (op->op == BinaryOp::kMin) {
    assume_non_negative(a - 1);
    assume_non_negative(b - 1);
  } else if (op->op == BinaryOp::kMax && bounds(b).hi <= 0) {
    assume_non_negative(a - 1);
  } else if (op->op == BinaryOp::kFloorDiv && bounds(b).lo > 0) {
    assume_non_negative(a - b);
  }
}

std::optional<bool> Facts::recall(const Expr& condition) const {
  for (const auto& [known, value] : truths_) {
    if (same(known, condition)) return value;
  }
  return std::nullopt;
}

Interval Facts::bounds(const Expr& e) const {
  if (e->size > kMaxBoundedSize && !e->dtype.is_index()) return Interval::of(e->dtype);
  Interval result = computed_bounds(e);
  if (!e->dtype.is_index() && !result.fits(e->dtype)) result = Interval::of(e->dtype);
  if (is_constant(e)) return result;
  for (const Range& range : ranges_) {
    if (!same(range.atom, e)) continue;
    // An empty intersection means dead code, about which anything may be said.
    const Interval both = intersect(result, range.interval);
    if (both.lo <= both.hi) result = both;
  }
  return result;
}

Interval Facts::bounds(const Polynomial& p) const {
  Interval sum = Interval::point(p.constant());
  for (const Polynomial::Term& term : p.terms()) {
    Interval value = Interval::point(term.coefficient);
    for (const Expr& factor : term.factors) value = value * bounds(factor);
    sum = sum + value;
  }
  return sum;
}

Interval Facts::computed_bounds(const Expr& e) const {
  if (const auto* imm = e.as<IntImm>()) return Interval::point(imm->value);
  if (const auto* op = e.as<Binary>())
    return is_comparison(op->op) ? Interval() : binary_bounds(*op);
  if (const auto* spread = e.as<Broadcast>()) return bounds(spread->value);
  if (const auto* var = e.as<Var>()) {
    if (var->is_size) return {0, kMaxSize};
  } else if (const auto* conversion = e.as<Cast>()) {
    const Interval value = bounds(conversion->value);
    if (!conversion->value->dtype.is_float() && value.fits(e->dtype)) return value;
  } else if (const auto* steps = e.as<Ramp>()) {
    return bounds(steps->base) + bounds(steps->stride) * Interval{0, e->dtype.lanes - 1};
  } else if (const Call* choice = as_choice(e)) {
    return hull(bounds(choice->args[1]), bounds(choice->args[2]));
  }
  return {};
}

Interval Facts::binary_bounds(const Binary& e) const {
  const Interval a = bounds(e.a);
  const Interval b = bounds(e.b);
  const bool natural = a.lo >= 0 && b.lo >= 0;
  switch (e.op) {
    case BinaryOp::kAdd: return a + b;
    case BinaryOp::kSub: return a - b;
    case BinaryOp::kMul: return a * b;
    case BinaryOp::kFloorDiv: return floor_quotient(a, b);
    case BinaryOp::kFloorMod: return floor_remainder(a, b);
    case BinaryOp::kDiv: return natural ? floor_quotient(a, b) : Interval();
    case BinaryOp::kMod: return natural ? floor_remainder(a, b) : Interval();
    case BinaryOp::kMin: return {std::min(a.lo, b.lo), std::min(a.hi, b.hi)};
    case BinaryOp::kMax: return {std::max(a.lo, b.lo), std::max(a.hi, b.hi)};
    case BinaryOp::kAnd:
      if (natural) return {0, std::min(a.hi, b.hi)};
      return a.lo >= 0 || b.lo >= 0 ? Interval{0, a.lo >= 0 ? a.hi : b.hi} : Interval();
    case BinaryOp::kOr:
    case BinaryOp::kXor:
      if (!natural || std::max(a.hi, b.hi) > kMaxSize) return {};
      return {0, (int64_t{1} << std::bit_width(static_cast<uint64_t>(a.hi | b.hi))) - 1};
    case BinaryOp::kShiftLeft:
      if (!b.is_point() || b.lo < 0 || b.lo >= std::min<int>(e.dtype.bits, 62)) return {};
      return a * Interval::point(int64_t{1} << b.lo);
    case BinaryOp::kShiftRight:
      if (!b.is_point() || b.lo < 0 || b.lo > 62) return natural ? Interval{0, a.hi} : Interval();
      return floor_quotient(a, Interval::point(int64_t{1} << b.lo));
    default: return {};
  }
}

}  // namespace tenloom::arith
