// Dividing the work between a forward and a backward kernel.
#pragma once

#include "te/tensor.h"

namespace tenloom::te::graph {

/// The intermediates of a forward graph that `later` needs, and that are better kept than computed
/// again: reductions that are no larger than the inputs and outputs, and whatever calls out.
Tensors residuals(const Tensors& inputs, const Tensors& outputs, const Tensors& later);

}  // namespace tenloom::te::graph
