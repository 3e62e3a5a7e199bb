// What gradients keep, and what they compute again.
#pragma once

#include "te/tensor.h"

namespace tenloom::te::graph {

/// The intermediates of a forward graph that `later` needs, and that are better kept than computed
/// again: reductions that are no larger than the inputs and outputs, and whatever calls out.
Tensors residuals(const Tensors& inputs, const Tensors& outputs, const Tensors& later);

/// `results`, in which each stage has its own copy of those before it that are far larger than the
/// placeholders and the results. With one reader each, these need exist only a tile at a time. The
/// stages behind `kept` stay as they are.
Tensors with_recomputation(const Tensors& results, const Tensors& kept);

}  // namespace tenloom::te::graph
