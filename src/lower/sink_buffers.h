// Where the temporaries of a function that somebody scheduled live, and how large they are.
#pragma once

#include "ir/nodes.h"

namespace tenloom::lower {

/// Moves each allocation into the loops of which no iteration uses what another left in it.
ir::PrimFuncRef sink_buffers(const ir::PrimFuncRef& func);

/// Shrinks each allocation inside a loop to the box that is touched there.
ir::PrimFuncRef compact_buffers(const ir::PrimFuncRef& func);

}  // namespace tenloom::lower
