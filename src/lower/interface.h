// Works out a function's signature, which the runtime's call routine checks arguments against.
#pragma once

#include "ir/nodes.h"
#include "runtime/signature.h"

namespace tenloom::lower {

/// How a function is called. A call has numbered slots: the parameters, then the symbolic sizes,
/// then the derived values, which are extents and preconditions that follow from the others.
struct Interface {
  Signature signature;
  /// The symbolic sizes, in the order of their slots.
  ir::Vars sizes;
  /// Computes the derived values. It takes the parameters, the sizes, and a buffer to fill.
  ir::PrimFuncRef derive;
};

/// Call this before scheduling, while it is still easy to see which outputs are wholly overwritten.
Interface interface_of(const ir::PrimFuncRef& func);

/// `func` with its sizes as further parameters, and then a buffer for its result.
ir::PrimFuncRef on_slots(const ir::PrimFuncRef& func, const ir::Vars& sizes);

}  // namespace tenloom::lower
