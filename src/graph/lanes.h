// Buffers whose elements are vectors.
#pragma once

#include "ir/nodes.h"

namespace tenloom::graph {

/// Gives each buffer of vectors a last axis for their lanes, so that later passes see only buffers
/// of scalars. With `A` of float32x4, `A[i]` becomes `A[i, 0:4]`.
ir::PrimFuncRef with_lanes_as_axes(const ir::PrimFuncRef& func);

}  // namespace tenloom::graph
