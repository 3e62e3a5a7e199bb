#pragma once

#include "ir/nodes.h"

namespace tenloom::ir {

/// Throws a ValueError unless the fields of `node` agree with each other. Its children are taken
/// to be valid.
void verify_node(const Node& node);

/// Also checks every node of `func`, and that all it uses is in scope.
void verify(const PrimFuncRef& func);

/// Whether a kernel can take tensors and scalars of this dtype.
bool is_data_type(DType dtype);

}  // namespace tenloom::ir
