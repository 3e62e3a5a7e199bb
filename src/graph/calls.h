// Calls between the functions of a module. Each is replaced by the steps of its callee, so that
// stages fuse across it, and a constant that is passed on is packed for the stage that reads it.
#pragma once

#include "ir/function_ref.h"
#include "ir/nodes.h"

namespace tenloom::graph {

/// The functions, with no calls left. `confine` makes a callee unable to leave its parameters,
/// which may be parts of larger buffers.
std::vector<ir::PrimFuncRef> without_calls(
    const std::vector<ir::PrimFuncRef>& functions,
    ir::FunctionRef<ir::PrimFuncRef(const ir::PrimFuncRef&)> confine);

}  // namespace tenloom::graph
