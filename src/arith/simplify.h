// The simplifier, and proofs by simplification.
#pragma once

#include "arith/facts.h"
#include "arith/polynomial.h"
#include "ir/nodes.h"

namespace tenloom::arith {

/// Indices go to their normal form, conditions that the facts decide become constants, and data
/// is rewritten by the rules of rules.h alone.
ir::Expr simplify(const ir::Expr& e, Facts& facts);
ir::Expr simplify(const ir::Expr& e);

/// Simplifies each expression in `s`. Also drops branches that are never taken, and loops of one
/// iteration or none.
ir::Stmt simplify(const ir::Stmt& s, Facts& facts);
ir::Stmt simplify(const ir::Stmt& s);

Polynomial normal_form(const ir::Expr& index, Facts& facts);

bool can_prove(const ir::Expr& condition, Facts& facts);
bool can_prove(const ir::Expr& condition);

}  // namespace tenloom::arith
