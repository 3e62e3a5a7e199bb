#pragma once

#include "ir/nodes.h"

namespace tenloom::ir {

/// Names with Let each large subexpression that `e` holds more than once, so that passes, which
/// see trees, do work in proportion to the graph. Nothing moves out of an if_then_else unless it
/// would be evaluated anyway or cannot fail. Throws if the tree is still unreasonably large.
Expr name_shared(const Expr& e);

}  // namespace tenloom::ir
