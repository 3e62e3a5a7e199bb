// Cutting a graph at some of its tensors.
#pragma once

#include <map>

#include "te/tensor.h"

namespace tenloom::te::graph {

/// The tensors among `cuts` that `outputs` read, if every cut is taken as an input and not
/// computed. They keep their order.
Tensors first_reached(const Tensors& outputs, const Tensors& cuts);

/// Rebuilds the operations of a graph, producers first, to read other tensors.
class Rewiring {
 public:
  /// `op` with `current(tensor)` in place of each tensor that it reads or takes a variable from.
  ir::OperationRef of(const ir::OperationRef& op,
                      ir::FunctionRef<ir::TensorRef(const ir::TensorRef&)> current);

 private:
  std::map<TensorKey, ir::VarRef> variables_;  // By their new sources, so that each is made once.
};

/// `outputs`, rebuilt to read `replacements[i]` in place of `cuts[i]`.
Tensors with_replaced(const Tensors& outputs, const Tensors& cuts, const Tensors& replacements);

}  // namespace tenloom::te::graph
