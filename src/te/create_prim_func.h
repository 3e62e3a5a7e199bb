// Converts a graph of tensor expressions to a function of loops and blocks.
//
//     C = compute((m,), lambda i: sum(A[i, k], k))   ->   for i: for k: block C:
//                                                           init: C[i] = 0
//                                                           C[i] += A[i, k]
#pragma once

#include <string>
#include <vector>

#include "ir/traverse.h"

namespace tenloom::te::graph {

/// A function, with what each part of the graph became in it.
struct Conversion {
  ir::PrimFuncRef func;
  std::unordered_map<ir::OperationRef, std::string> blocks;
  std::unordered_map<ir::OperationRef, ir::VarRef> time_loops;  // Each scan's loop over time.
  std::unordered_map<ir::OperationRef, ir::Buffers> buffers;
  ir::Substitution scalars;  // From the user's sizes and scalars to their values in `func`.
};

/// As `create_prim_func`. The stages that `checks` depend on run too, as early as they can, though
/// nothing reads them.
Conversion convert(const std::vector<ir::NodeRef>& params, std::string name,
                   const std::vector<ir::TensorRef>& checks = {});

/// A function of these tensors and scalar variables, with a block for each compute that they
/// depend on. Tensors that are not listed become temporaries.
ir::PrimFuncRef create_prim_func(const std::vector<ir::NodeRef>& params, std::string name = "main");

}  // namespace tenloom::te::graph
