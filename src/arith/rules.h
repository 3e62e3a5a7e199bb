// The simplifier's rewrite rules. The tests check each of them on random values.
#pragma once

#include <vector>

#include "ir/nodes.h"

namespace tenloom::arith {

/// Every variable is a wildcard. One whose name starts with 'c' matches only constants.
struct Rule {
  ir::Expr pattern;
  ir::Expr replacement;
};

/// The rules whose operands have this scalar dtype.
const std::vector<Rule>& rules_for(DType dtype);

/// What the first rule that matches makes of `e`, or null.
ir::Expr apply_rules(const ir::Expr& e);

}  // namespace tenloom::arith
