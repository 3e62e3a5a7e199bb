#pragma once

#include <string>
#include <vector>

#include "ir/traverse.h"

namespace tenloom::te::graph {

/// A function, with what each part of the graph became in it.
struct Conversion {
  ir::PrimFuncRef func;
  std::unordered_map<ir::OperationRef, std::string> blocks;
  std::unordered_map<ir::OperationRef, ir::VarRef> time_loops;  // Of scans.
  std::unordered_map<ir::OperationRef, ir::Buffers> buffers;
  ir::Substitution scalars;  // Sizes and scalar parameters, as data.
};

/// The stages behind `checks` run too, as early as they can, though nothing reads them.
Conversion convert(const std::vector<ir::NodeRef>& params, std::string name,
                   const std::vector<ir::TensorRef>& checks = {});

/// A function of these tensors and scalar variables, with a block for each compute that they
/// depend on. Tensors that are not listed become temporaries.
ir::PrimFuncRef create_prim_func(const std::vector<ir::NodeRef>& params, std::string name = "main");

}  // namespace tenloom::te::graph
