// Common subexpression elimination for large expressions.
#pragma once

#include "ir/nodes.h"

namespace tenloom::ir {

/// Binds with a Let each large subexpression that `e` holds more than once, so that passes, which
/// walk trees, do work in proportion to the size of the DAG.
///
///     f(big) + g(big)   ->   let t = big in f(t) + g(t)
///
/// Nothing is hoisted out of an if_then_else unless it would be evaluated anyway or cannot fail.
/// Throws if the tree is still unreasonably large.
Expr name_shared(const Expr& e);

}  // namespace tenloom::ir
