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
  /// As `slope * atom + rest`, unless `atom` appears squared.
  std::optional<Linear> linear_in_atom(const ir::Expr& atom) const;
  /// Likewise, and also not if another atom holds `var`.
  std::optional<Linear> linear_in(const ir::VarRef& var) const;
  /// Likewise, for a constant slope. The step is zero if there is none.
  Stepping stepping(const ir::VarRef& var) const;
  /// As `quotient * divisor + remainder`, with every term that the divisor's leading term divides
  /// moved into the quotient.
  Division divide(const Polynomial& divisor) const;
  /// A smaller polynomial that is non-negative at exactly the same integer points.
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

/// For `a < b` or `a <= b` on indices: what is non-negative exactly where it holds.
std::optional<Polynomial> slack_of(const ir::Expr& condition);

/// How that moves with `var`. The step is zero for any other condition.
Polynomial::Stepping slack_along(const ir::Expr& condition, const ir::VarRef& var);

/// The condition that `slack` is non-negative, as it reads best.
ir::Expr non_negative(const Polynomial& slack);

}  // namespace tenloom::arith
