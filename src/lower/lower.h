// The entry point of lowering for CPUs.
#pragma once

#include <string_view>

#include "ir/nodes.h"
#include "ir/target.h"

namespace tenloom::lower {

/// Takes a scheduled function to the form that a code generator accepts.
ir::PrimFuncRef lower(ir::PrimFuncRef func, const ir::Target& target);

}  // namespace tenloom::lower
