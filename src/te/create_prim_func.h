#pragma once

#include <string>
#include <vector>

#include "ir/nodes.h"

namespace tenloom::te::graph {

/// A function of these tensors and scalar variables, with a block for each compute that they
/// depend on. Tensors that are not listed become temporaries.
ir::PrimFuncRef create_prim_func(const std::vector<ir::NodeRef>& params, std::string name = "main");

}  // namespace tenloom::te::graph
