#pragma once

#include "ir/node.h"

namespace tenloom::ir {

void require_stack();

/// For each level of a recursion over `node`. Throws if the thread's stack is nearly full.
inline void descend_into(const Node& node) {
  constexpr int kShallow = 16;
  if (node.depth > kShallow) require_stack();
}

}  // namespace tenloom::ir
