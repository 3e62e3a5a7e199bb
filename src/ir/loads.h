// Queries about the loads in an expression.
#pragma once

#include "ir/nodes.h"

namespace tenloom::ir {

/// The distinct loads and word loads (ir/dots.h) that `node` always evaluates. It leaves out those
/// in the sides of an if_then_else or the body of a Let, and indirect loads along with the loads in
/// their subscripts.
Exprs unconditional_loads(const NodeRef& node);

/// The condition that each subscript of `read` is within its buffer's extent.
Expr is_in_bounds(const Load& read);

}  // namespace tenloom::ir
