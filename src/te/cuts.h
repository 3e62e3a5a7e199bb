// Cutting a graph at some of its tensors.
#pragma once

#include "te/tensor.h"

namespace tenloom::te::graph {

/// Those of `cuts` that `outputs` need, if each is given and not computed. They keep their order.
Tensors first_reached(const Tensors& outputs, const Tensors& cuts);

/// `outputs`, computed from each of `replacements` in place of the tensor at its position in
/// `cuts`.
Tensors with_replaced(const Tensors& outputs, const Tensors& cuts, const Tensors& replacements);

}  // namespace tenloom::te::graph
