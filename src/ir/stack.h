// Turns a stack overflow in a recursive pass into an error.
#pragma once

#include "ir/node.h"

namespace tenloom::ir {

/// Throws if the thread's stack is nearly full.
void require_stack();

/// Call this at each level of a recursion over `node`. It checks the stack if the tree is deep.
inline void descend_into(const Node& node) {
  constexpr int kShallow = 16;
  if (node.depth > kShallow) require_stack();
}

}  // namespace tenloom::ir
