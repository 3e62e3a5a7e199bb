// The simplifier's rewrite rules. The tests check each of them on random values.
#pragma once

#include <vector>

#include "ir/nodes.h"

namespace tenloom::arith {

/// A rewrite rule. Every variable in it is a wildcard, and one whose name starts with 'c' matches
/// only constants.
struct Rule {
  ir::Expr pattern;
  ir::Expr replacement;
};

/// The rules whose operands have this scalar dtype.
const std::vector<Rule>& rules_for(DType dtype);

/// `e` rewritten by the first rule that matches it, or null if none does.
ir::Expr apply_rules(const ir::Expr& e);

}  // namespace tenloom::arith
