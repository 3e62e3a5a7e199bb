// Nesting a flat list of statements and variable bindings into scopes.
#pragma once

#include <variant>

#include "ir/nodes.h"

namespace tenloom::ir {

struct Binding {
  VarRef var;
  Expr value;
};
/// An item of such a list: a statement, or a binding that is in scope for all later items.
using StmtOrBinding = std::variant<Stmt, Binding>;

/// Nests the list, and allocates each temporary as soon as the variables in its shape are bound.
///
///     S0, n = e, S1   ->   S0; let n = e: allocate T[n]: S1
Stmt in_scopes(const std::vector<StmtOrBinding>& sequels, Buffers temporaries);

}  // namespace tenloom::ir
