#pragma once

#include "ir/nodes.h"
#include "runtime/signature.h"

namespace tenloom::lower {

/// How a function is called.
struct Interface {
  Signature signature;
  /// The symbolic sizes, in the order of their slots.
  ir::Vars sizes;
  /// Takes the function's parameters, the sizes, and a buffer of the derived slots, which it fills.
  ir::PrimFuncRef derive;
};

/// Best asked of a function before it is scheduled, when it is plain which outputs are overwritten.
Interface interface_of(const ir::PrimFuncRef& func);

/// `func` with its sizes as further parameters, and then a buffer for its result.
ir::PrimFuncRef on_slots(const ir::PrimFuncRef& func, const ir::Vars& sizes);

}  // namespace tenloom::lower
