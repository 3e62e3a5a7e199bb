// Reverse-mode derivatives of a graph, as more stages.
#pragma once

#include "te/tensor.h"

namespace tenloom::te::graph {

/// No gradient passes through a compute with this tag.
inline constexpr std::string_view kStopGradient = "stop_gradient";

/// For each input, the sum over the outputs' elements of the head's element times the derivative,
/// or null where nothing depends on it. Each head has the shape `batch + output.shape`, and each
/// result `batch + input.shape`. Throws, with the reason, at a stage that has no derivative.
Tensors gradients(const Tensors& outputs, const Tensors& heads, const Tensors& inputs);

/// With zeros in place of null. A null head gives the Jacobian.
Tensors gradient(const ir::TensorRef& output, const Tensors& inputs, ir::TensorRef head);

}  // namespace tenloom::te::graph
