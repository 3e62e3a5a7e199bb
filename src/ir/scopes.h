// Statements in turn, among which variables are bound for all that follows.
#pragma once

#include <variant>

#include "ir/nodes.h"

namespace tenloom::ir {

struct Binding {
  VarRef var;
  Expr value;
};
using Sequel = std::variant<Stmt, Binding>;

/// Each of the temporaries is allocated as soon as the variables in its shape are bound.
Stmt in_scopes(const std::vector<Sequel>& sequels, Buffers temporaries);

}  // namespace tenloom::ir
