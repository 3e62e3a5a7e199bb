// Polynomial arithmetic, and conversion from and to expressions.
#include "arith/polynomial.h"

#include <algorithm>
#include <numeric>

#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::arith {

using namespace ir;

namespace {

constexpr size_t kMaxProductTerms = 256;

int64_t checked(__int128 value) {
  if (value <= INT64_MIN || value > INT64_MAX) {
    fail(ErrorKind::kValue, "an index or a size does not fit in 64 bits");
  }
  return static_cast<int64_t>(value);
}

bool before(const Expr& a, const Expr& b) { return compare(*a, *b) < 0; }

std::strong_ordering compare_factors(const Exprs& a, const Exprs& b) {
  return std::lexicographical_compare_three_way(
      a.begin(), a.end(), b.begin(), b.end(),
      [](const Expr& x, const Expr& y) { return compare(*x, *y); });
}

}  // namespace

Polynomial Polynomial::of(const Expr& e) {
  if (const auto* imm = e.as<IntImm>()) return imm->value;
  if (const Binary* sum = as_binary(e, BinaryOp::kAdd)) return of(sum->a) + of(sum->b);
  if (const Binary* gap = as_binary(e, BinaryOp::kSub)) return of(gap->a) - of(gap->b);
  if (const Binary* times = as_binary(e, BinaryOp::kMul)) return of(times->a) * of(times->b);
  return atom(e);
}

Polynomial Polynomial::atom(const Expr& e) { return term({{e}, 1}); }

Polynomial Polynomial::term(const Term& term) {
  Polynomial result;
  result.add(term);
  return result;
}

void Polynomial::add(const Term& term) {
  if (term.coefficient == 0) return;
  if (term.factors.empty()) {
    constant_ = checked(__int128{constant_} + term.coefficient);
    return;
  }
  const auto place = std::ranges::partition_point(
      terms_, [&](const Term& t) { return compare_factors(t.factors, term.factors) < 0; });
  if (place == terms_.end() || compare_factors(place->factors, term.factors) != 0) {
    terms_.insert(place, term);
    return;
  }
  place->coefficient = checked(__int128{place->coefficient} + term.coefficient);
  if (place->coefficient == 0) terms_.erase(place);
}

Expr Polynomial::to_expr() const {
  const auto magnitude = [](const Term& t) { return product(t.factors) * std::abs(t.coefficient); };
  Expr sum;
  for (const Term& t : terms_) {
    if (t.coefficient > 0) sum = sum ? sum + magnitude(t) : magnitude(t);
  }
  const bool constant_leads = !sum;
  if (constant_leads) sum = index_constant(constant_);
  for (const Term& t : terms_) {
    if (t.coefficient < 0) sum = sum - magnitude(t);
  }
  if (constant_leads) return sum;
  return constant_ < 0 && constant_ != INT64_MIN ? sum - -constant_ : sum + constant_;
}

std::optional<int64_t> Polynomial::as_constant() const {
  return terms_.empty() ? std::optional(constant_) : std::nullopt;
}

Expr Polynomial::sole_atom() const {
  const bool is_sole =
      terms_.size() == 1 && terms_[0].coefficient == 1 && terms_[0].factors.size() == 1;
  return is_sole ? terms_[0].factors[0] : nullptr;
}

bool Polynomial::has_atom(const Expr& atom) const {
  return std::ranges::any_of(terms_, [&](const Term& t) {
    return std::ranges::any_of(t.factors, [&](const Expr& factor) { return same(factor, atom); });
  });
}

std::optional<Polynomial::Linear> Polynomial::linear_in_atom(const Expr& atom) const {
  Linear parts{0, constant_};
  for (Term t : terms_) {
    const size_t power = std::erase_if(t.factors, [&](const Expr& f) { return same(f, atom); });
    if (power > 1) return std::nullopt;
    (power == 1 ? parts.slope : parts.rest).add(t);
  }
  return parts;
}

std::optional<Polynomial::Linear> Polynomial::linear_in(const VarRef& var) const {
  for (const Term& t : terms_) {
    for (const Expr& factor : t.factors) {
      if (factor != var && uses(factor, var)) return std::nullopt;
    }
  }
  return linear_in_atom(var);
}

Polynomial::Stepping Polynomial::stepping(const VarRef& var) const {
  const auto line = linear_in(var);
  return line ? Stepping{line->slope.as_constant().value_or(0), line->rest} : Stepping{};
}

Polynomial::Division Polynomial::divide(const Polynomial& divisor) const {
  const Term lead =
      divisor.terms_.empty()
          ? Term{{}, divisor.constant_}
          : std::ranges::max(divisor.terms_, {}, [](auto& t) { return t.factors.size(); });
  Polynomial quotient = lead.factors.empty() ? floor_div(constant_, lead.coefficient) : 0;
  for (const Term& t : terms_) {
    if (t.coefficient % lead.coefficient != 0 ||
        !std::ranges::includes(t.factors, lead.factors, before)) {
      continue;
    }
    Term part{{}, t.coefficient / lead.coefficient};
    std::ranges::set_difference(t.factors, lead.factors, std::back_inserter(part.factors), before);
    quotient.add(part);
  }
  return {quotient, *this - quotient * divisor};
}

Polynomial Polynomial::tightened() const {
  int64_t common = 0;
  for (const Term& t : terms_) common = std::gcd(common, t.coefficient);
  return common > 1 ? divide(common).quotient : *this;
}

Polynomial Polynomial::operator+(const Polynomial& other) const {
  Polynomial sum = *this;
  for (const Term& t : other.terms_) sum.add(t);
  sum.add({{}, other.constant_});
  return sum;
}

Polynomial Polynomial::operator*(const Polynomial& other) const {
  if (terms_.size() * other.terms_.size() > kMaxProductTerms) {
    return atom(make<Binary>(kIndex, BinaryOp::kMul, to_expr(), other.to_expr()));
  }
  Polynomial result;
  const auto add_product = [&](const Term& a, const Term& b) {
    if (a.coefficient == 0 || b.coefficient == 0) return;
    Term t{{}, checked(__int128{a.coefficient} * b.coefficient)};
    std::ranges::merge(a.factors, b.factors, std::back_inserter(t.factors), before);
    result.add(t);
  };
  const auto add_multiple = [&](const Term& a) {
    for (const Term& b : other.terms_) add_product(a, b);
    add_product(a, {{}, other.constant_});
  };
  for (const Term& a : terms_) add_multiple(a);
  add_multiple({{}, constant_});
  return result;
}

bool Polynomial::operator==(const Polynomial& other) const {
  return constant_ == other.constant_ &&
         std::ranges::equal(terms_, other.terms_, [](const Term& a, const Term& b) {
           return a.coefficient == b.coefficient && same(a.factors, b.factors);
         });
}

std::optional<Polynomial> slack_of(const Expr& condition) {
  const auto* test = condition.as<Binary>();
  if (!test || test->a->dtype != kIndex) return std::nullopt;
  if (test->op != BinaryOp::kLt && test->op != BinaryOp::kLe) return std::nullopt;
  return Polynomial::of(test->b) - Polynomial::of(test->a) - (test->op == BinaryOp::kLt ? 1 : 0);
}

Polynomial::Stepping slack_along(const Expr& condition, const VarRef& var) {
  return slack_of(condition).value_or(0).stepping(var);
}

Expr non_negative(const Polynomial& slack) {
  Polynomial lesser;
  for (const Polynomial::Term& t : slack.terms()) {
    if (t.coefficient < 0) lesser = lesser - Polynomial::term(t);
  }
  if (lesser.terms().empty()) return le(-slack.constant(), (slack - slack.constant()).to_expr());
  return lt(lesser.to_expr(), (slack + lesser + 1).to_expr());
}

}  // namespace tenloom::arith
