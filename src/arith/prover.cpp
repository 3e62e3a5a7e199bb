// Proves that a polynomial is non-negative by eliminating its atoms, innermost first: each is
// replaced by a bound on the side that makes the polynomial smaller.
#include <algorithm>

#include "arith/facts.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::arith {

using namespace ir;

class Facts::Prover {
 public:
  explicit Prover(const Facts& facts) : facts_(facts) {}

  bool prove(const Polynomial& goal) {
    const Polynomial p = goal.tightened();
    const Interval range = facts_.bounds(p);
    if (range.lo >= 0) return true;
    if (range.hi < 0 || --fuel_ < 0 || !is_small(p)) return false;

    const Expr pivot = innermost_atom(p);
    const auto parts = p.linear_in_atom(pivot);
    if (!parts) return false;
    const Interval slope = facts_.bounds(parts->slope);
    if (slope.lo < 0 && slope.hi > 0) return false;
    const int64_t sign = slope.lo >= 0 ? 1 : -1;

    // A Fourier-Motzkin step: subtracts the multiple of a known inequality that cancels the pivot.
    const auto follows_from = [&](const Polynomial& known) {
      if (!known.has_atom(pivot)) return false;
      const auto line = known.linear_in_atom(pivot);
      if (!line || !is_small(known)) return false;
      if (line->slope == parts->slope) return prove(parts->rest - line->rest);
      const int64_t step = line->slope.as_constant().value_or(0) * sign;
      return step > 0 && prove(parts->rest * step - parts->slope * sign * line->rest);
    };
    if (follows_from_assumptions(follows_from)) return true;
    if (std::ranges::any_of(consequences_of(pivot), follows_from)) return true;

    const auto holds_at = [&](const Polynomial& value) {
      return is_small(value) && prove(parts->slope * value + parts->rest);
    };
    if (const Binary* either = as_binary(pivot, sign > 0 ? BinaryOp::kMin : BinaryOp::kMax)) {
      if (holds_at(Polynomial::of(either->a)) && holds_at(Polynomial::of(either->b))) return true;
    }
    const Binary* ratio = as_binary(pivot, BinaryOp::kFloorDiv);
    if (ratio && parts->slope.as_constant() == -1 && facts_.bounds(ratio->b).lo > 0) {
      const Polynomial a = Polynomial::of(ratio->a);
      const Polynomial b = Polynomial::of(ratio->b);
      if (is_small(a) && is_small(b) && prove((parts->rest + 1) * b - 1 - a)) return true;
    }
    const Interval extent = facts_.bounds(pivot);
    return holds_at(sign > 0 ? extent.lo : extent.hi);
  }

 private:
  /// Whether `p` is small enough that combining two such polynomials cannot overflow.
  static bool is_small(const Polynomial& p) {
    constexpr int64_t kLimit = int64_t{1} << 28;
    const auto in_limit = [](int64_t value) { return value > -kLimit && value < kLimit; };
    return in_limit(p.constant()) && p.terms().size() <= 16 &&
           std::ranges::all_of(p.terms(), [&](auto& term) { return in_limit(term.coefficient); });
  }

  bool follows_from_assumptions(FunctionRef<bool(const Polynomial&)> follows_from) {
    for (size_t i = facts_.inequalities_.size(); i-- > 0;) {
      if (has(in_use_, i)) continue;
      in_use_.push_back(i);
      const bool proved = follows_from(facts_.inequalities_[i]);
      in_use_.pop_back();
      if (proved) return true;
    }
    return false;
  }

  /// The polynomials that an atom's operator makes non-negative, such as `a - min(a, b)`.
  std::vector<Polynomial> consequences_of(const Expr& atom) const {
    const auto* op = atom.as<Binary>();
    if (!op) return {};
    const Polynomial self = Polynomial::atom(atom);
    const Polynomial a = Polynomial::of(op->a);
    const Polynomial b = Polynomial::of(op->b);
    if (op->op == BinaryOp::kMin) return {a - self, b - self};
    if (op->op == BinaryOp::kMax) return {self - a, self - b};
    if (facts_.bounds(b).lo <= 0 || !is_small(a) || !is_small(b)) return {};
    if (op->op == BinaryOp::kFloorMod) return {b - 1 - self};
    if (op->op == BinaryOp::kFloorDiv) return {a - self * b, self * b + b - 1 - a};
    return {};
  }

  /// The atom to eliminate first: the one with the innermost variable. Among those it is the
  /// largest, so that `i // 4` is eliminated before `i`.
  Expr innermost_atom(const Polynomial& p) const {
    Expr best;
    std::pair<int64_t, uint32_t> best_rank{-2, 0};
    for (const Polynomial::Term& term : p.terms()) {
      for (const Expr& atom : term.factors) {
        std::pair<int64_t, uint32_t> rank{-1, atom->size};
        for_each<Var>(atom, [&](const Var& var) { rank.first = std::max(rank.first, level(var)); });
        if (rank > best_rank) {
          best = atom;
          best_rank = rank;
        }
      }
    }
    return best;
  }

  int64_t level(const Var& var) const {
    if (var.is_size) return -1;
    const auto& ranges = facts_.ranges_;
    const auto found = std::ranges::find(ranges, &var, [](auto& r) { return r.atom.get(); });
    return found == ranges.end() ? -1 : found - ranges.begin();
  }

  const Facts& facts_;
  int fuel_ = 60;
  std::vector<size_t> in_use_;
};

bool Facts::proves_non_negative(const Polynomial& p) const { return Prover(*this).prove(p); }

}  // namespace tenloom::arith
