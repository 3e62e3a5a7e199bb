// Decides which forward values the backward pass stores, and which it recomputes.
#pragma once

#include "te/tensor.h"

namespace tenloom::te::graph {

/// The intermediates of a forward graph that `later` needs, and that are better stored than
/// recomputed: reductions that are no larger than the inputs and outputs together, stages with
/// effects or a gradient rule, and operations that are not formulas.
Tensors residuals(const Tensors& inputs, const Tensors& outputs, const Tensors& later);

/// `results`, rebuilt so that each stage has its own copy of the producers that are far larger than
/// the placeholders and the results. With one reader each, those need exist only a tile at a time.
/// The stages that `kept` depends on stay as they are.
Tensors with_recomputation(const Tensors& results, const Tensors& kept);

}  // namespace tenloom::te::graph
