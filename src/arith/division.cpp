// The rules that simplify `//` and `%` of polynomials, given the ranges of their variables.
#include "arith/division.h"

#include <numeric>

#include "ir/build.h"

namespace tenloom::arith {

using namespace ir;

namespace {

/// `op(a, b)` as an atom, without simplifying it.
Polynomial opaque(BinaryOp op, const Polynomial& a, const Polynomial& b) {
  return Polynomial::of(binary(op, a.to_expr(), b.to_expr()));
}

bool is_positive(const Facts& facts, const Polynomial& p) {
  return facts.proves_non_negative(p - 1);
}

/// The quotient, if it is the same for every value that `a` can take.
std::optional<int64_t> fixed_quotient(const Facts& facts, const Polynomial& a,
                                      const Polynomial& b) {
  const Interval range = floor_quotient(facts.bounds(a), facts.bounds(b));
  if (range.is_point()) return range.lo;
  if (facts.proves_non_negative(a) && is_positive(facts, b - a)) return 0;
  return std::nullopt;
}

/// `a` as `high * unit + low`, where `unit` divides the divisor and `low` is less than `unit`.
struct Digits {
  Polynomial high;
  Polynomial low;
  int64_t unit = 1;
};

std::optional<Digits> split_digits(const Facts& facts, const Polynomial& a, int64_t divisor) {
  for (const Polynomial::Term& term : a.terms()) {
    const int64_t unit = std::gcd(term.coefficient, divisor);
    if (unit == 1) continue;
    const auto [high, low] = a.divide(unit);
    const Interval range = facts.bounds(low);
    if (range.lo >= 0 && range.hi < unit) return Digits{high, low, unit};
  }
  return std::nullopt;
}

/// If `a` is `op(x, d) + c` for a constant c and a positive constant d, returns the `op` node.
const Binary* sole_division(const Polynomial& a, BinaryOp op) {
  const Binary* inner = as_binary(a.sole_atom(), op);
  return inner && as_int(inner->b).value_or(0) > 0 ? inner : nullptr;
}

uint64_t node_count(const Polynomial& p) {
  uint64_t sum = 0;
  for (const Polynomial::Term& term : p.terms()) {
    for (const Expr& factor : term.factors) sum += factor->size;
  }
  return sum;
}

std::optional<Polynomial> recombine_once(const Facts& facts, const Polynomial& p) {
  for (const Polynomial::Term& term : p.terms()) {
    for (const Expr& factor : term.factors) {
      const Binary* digit = as_binary(factor, BinaryOp::kFloorMod);
      const auto parts = digit ? p.linear_in_atom(factor) : std::nullopt;
      if (!parts) continue;
      const Polynomial whole = Polynomial::of(digit->a);
      const Polynomial base = Polynomial::of(digit->b);
      if (!is_positive(facts, base)) continue;
      Polynomial joined =
          parts->rest + parts->slope * (whole - base * quotient(facts, whole, base));
      if (node_count(joined) < node_count(p)) return joined;
    }
  }
  return std::nullopt;
}

}  // namespace

Polynomial quotient(const Facts& facts, const Polynomial& a, const Polynomial& b) {
  if (!is_positive(facts, b)) return opaque(BinaryOp::kFloorDiv, a, b);
  const auto [whole, rest] = a.divide(b);
  if (const auto fixed = fixed_quotient(facts, rest, b)) return whole + *fixed;
  if (const auto divisor = b.as_constant()) {
    if (const auto digits = split_digits(facts, rest, *divisor)) {
      return whole + quotient(facts, digits->high, *divisor / digits->unit);
    }
  }
  // (x // d + c) // b == (x + c * d) // (d * b)
  if (const Binary* inner = as_binary(rest.sole_atom(), BinaryOp::kFloorDiv)) {
    const Polynomial first = Polynomial::of(inner->b);
    const bool fits = (facts.bounds(first) * facts.bounds(b)).has_hi() || !first.as_constant() ||
                      !b.as_constant();
    if (fits && is_positive(facts, first)) {
      return whole + quotient(facts, Polynomial::of(inner->a) + first * rest.constant(), first * b);
    }
  }
  return whole + opaque(BinaryOp::kFloorDiv, rest, b);
}

Polynomial remainder(const Facts& facts, const Polynomial& a, const Polynomial& b) {
  if (!is_positive(facts, b)) return opaque(BinaryOp::kFloorMod, a, b);
  const Polynomial rest = a.divide(b).remainder;
  if (const auto fixed = fixed_quotient(facts, rest, b)) return rest - b * *fixed;
  if (const auto divisor = b.as_constant()) {
    if (const auto digits = split_digits(facts, rest, *divisor)) {
      return remainder(facts, digits->high, *divisor / digits->unit) * digits->unit + digits->low;
    }
    // (x % d + c) % b == (x + c) % b, if b divides d.
    const Binary* inner = sole_division(rest, BinaryOp::kFloorMod);
    if (inner && as_int(inner->b).value_or(1) % *divisor == 0) {
      return remainder(facts, Polynomial::of(inner->a) + rest.constant(), b);
    }
  }
  return opaque(BinaryOp::kFloorMod, rest, b);
}

Polynomial recombine(const Facts& facts, Polynomial p) {
  while (p.terms().size() > 1) {
    auto joined = recombine_once(facts, p);
    if (!joined) break;
    p = std::move(*joined);
  }
  return p;
}

}  // namespace tenloom::arith
