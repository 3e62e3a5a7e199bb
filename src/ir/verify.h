// The IR verifier.
#pragma once

#include "ir/nodes.h"

namespace tenloom::ir {

/// Throws a ValueError unless the fields of `node` agree with each other. Its children are taken
/// to be valid.
void verify_node(const Node& node);

/// Applies verify_node to every node of `func`, and checks that each variable and buffer is in
/// scope where it is used.
void verify(const PrimFuncRef& func);

/// Whether a kernel can take tensors and scalars of this dtype.
bool is_data_type(DType dtype);

}  // namespace tenloom::ir
