// Floor division and remainder of indices in normal form.
#pragma once

#include "arith/facts.h"
#include "arith/polynomial.h"

namespace tenloom::arith {

Polynomial quotient(const Facts& facts, const Polynomial& a, const Polynomial& b);
Polynomial remainder(const Facts& facts, const Polynomial& a, const Polynomial& b);

/// Recombines a quotient and a remainder: `x // d * d + x % d` becomes `x`.
Polynomial recombine(const Facts& facts, Polynomial p);

}  // namespace tenloom::arith
