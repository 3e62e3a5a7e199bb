// Polynomials over atoms, which are the normal form of index expressions.
#pragma once

#include <optional>
#include <vector>

#include "ir/nodes.h"

namespace tenloom::arith {

/// The normal form of an index: a sum of products of atoms, where an atom is any expression that
/// is not a sum or a product. It is linear in the loops wherever the sizes are constants.
class Polynomial {
 public:
  struct Term {
    ir::Exprs factors;  // Sorted, and never empty.
    int64_t coefficient = 0;
  };
  struct Linear;
  struct Stepping;
  struct Division;

  Polynomial(int64_t constant = 0) : constant_(constant) {}
  /// Expands sums and products, and looks inside nothing else.
  static Polynomial of(const ir::Expr& e);
  static Polynomial atom(const ir::Expr& e);
  static Polynomial term(const Term& term);

  ir::Expr to_expr() const;
  const std::vector<Term>& terms() const { return terms_; }
  int64_t constant() const { return constant_; }
  std::optional<int64_t> as_constant() const;
  /// Null unless the polynomial is one atom plus a constant.
  ir::Expr sole_atom() const;

  bool has_atom(const ir::Expr& atom) const;
  /// The polynomial as `slope * atom + rest`, or nullopt if `atom` has a higher power.
  std::optional<Linear> linear_in_atom(const ir::Expr& atom) const;
  /// Like linear_in_atom, but also nullopt if `var` appears inside another atom, as in `var // 2`.
  std::optional<Linear> linear_in(const ir::VarRef& var) const;
  /// Like linear_in, for a constant slope. The step is zero if there is no such slope.
  Stepping stepping(const ir::VarRef& var) const;
  /// The polynomial as `quotient * divisor + remainder`, with every term that the divisor's leading
  /// term divides moved into the quotient.
  Division divide(const Polynomial& divisor) const;
  /// The polynomial divided by the GCD of its coefficients, with the constant rounded down. It is
  /// non-negative at exactly the same integer points.
  Polynomial tightened() const;

  /// These throw if a coefficient overflows.
  Polynomial operator+(const Polynomial& other) const;
  Polynomial operator-(const Polynomial& other) const { return *this + other * -1; }
  Polynomial operator*(const Polynomial& other) const;
  bool operator==(const Polynomial& other) const;

 private:
  void add(const Term& term);

  std::vector<Term> terms_;  // Sorted by their factors.
  int64_t constant_;
};

struct Polynomial::Linear {
  Polynomial slope;
  Polynomial rest;
};

struct Polynomial::Stepping {
  int64_t step = 0;
  Polynomial rest;
};

struct Polynomial::Division {
  Polynomial quotient;
  Polynomial remainder;
};

/// The *slack* of `a < b` or `a <= b` on indices: the polynomial that is non-negative exactly where
/// the comparison holds. Any other condition gives nullopt.
std::optional<Polynomial> slack_of(const ir::Expr& condition);

/// The slack of `condition` as `step * var + rest`. The step is zero if it has no such form.
Polynomial::Stepping slack_along(const ir::Expr& condition, const ir::VarRef& var);

/// The comparison `slack >= 0`, with each term on the side where its coefficient is positive.
ir::Expr non_negative(const Polynomial& slack);

}  // namespace tenloom::arith
