// Binding the arguments of a call to the callee's parameters, so that its body can be inlined.
//
//     def f(X: (4,)): X[i] = ...
//     f(A[r, 8:12])                 ->   A[r, 8 + i] = ...
#pragma once

#include "ir/scopes.h"

namespace tenloom::graph {

/// A callee's body in terms of the arguments of one call.
struct Applied {
  /// Values that are loaded from memory once, before the body can overwrite them.
  std::vector<ir::Binding> scalars;
  /// Assertions on the arguments that cannot be proved at compile time. They follow `scalars`.
  ir::Stmts checks;
  ir::Stmt body;
};

/// The argument for a buffer parameter is a strided view, or the address of a region, and must have
/// the parameter's shape. An address with no region is a pointer to as many elements as the
/// parameter has.
Applied apply_to(const ir::PrimFunc& callee, const ir::Exprs& arguments);

}  // namespace tenloom::graph
