#pragma once

#include "ir/scopes.h"

namespace tenloom::graph {

/// A callee's body in terms of the arguments of one call.
struct Applied {
  /// What comes first: the scalars that are read from memory, and then what only the call can
  /// check.
  std::vector<ir::Binding> scalars;
  ir::Stmts checks;
  ir::Stmt body;
};

/// A buffer parameter takes a view or the box of an address, which must have its shape. An address
/// with no box is a pointer, to as many elements as the parameter has.
Applied apply_to(const ir::PrimFunc& callee, const ir::Exprs& arguments);

}  // namespace tenloom::graph
