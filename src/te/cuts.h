// Cutting a graph at some of its tensors.
#pragma once

#include "te/tensor.h"

namespace tenloom::te::graph {

/// The tensors among `cuts` that `outputs` read, if every cut is taken as an input and not
/// computed. They keep their order.
Tensors first_reached(const Tensors& outputs, const Tensors& cuts);

/// `outputs`, rebuilt to read `replacements[i]` in place of `cuts[i]`.
Tensors with_replaced(const Tensors& outputs, const Tensors& cuts, const Tensors& replacements);

}  // namespace tenloom::te::graph
