// Reverse-mode differentiation of a graph, which gives more stages. A "head", as in TVM, is the
// cotangent of an output.
//
//     C[i] = sum(A[i, k] * B[k], k)   ->   A_grad[i, k] = head[i] * B[k]
//                                          B_grad[k] = sum(head[i] * A[i, k], i)
#pragma once

#include "te/tensor.h"

namespace tenloom::te::graph {

/// No gradient passes through a compute with this tag.
inline constexpr std::string_view kStopGradient = "stop_gradient";
/// The tag of a `max` or `min` reduction whose gradient is split evenly between tied elements.
/// Without it, the first of them gets all.
inline constexpr std::string_view kSharedExtreme = "shared_extreme";
/// A compute with this tag has a gradient only by a Rule.
inline constexpr std::string_view kOwnGradient = "own_gradient";
/// A loop with this tag was made by batching, and not by the user.
inline constexpr std::string_view kLoopOverExamples = "loop_over_examples";

/// A user's derivative: `gradients` are those of `inputs`, given the placeholders `heads` for
/// `outputs`. Each output is a stage of its own, with the tag kOwnGradient.
struct Rule {
  Tensors outputs;
  Tensors heads;
  Tensors inputs;
  Tensors gradients;
};
using Rules = std::vector<Rule>;

/// Those of `rules` that a gradient of `outputs` can apply. It passes through no branch and no
/// loop, and applies none in the cell of a scan.
Rules rules_in_reach(const Tensors& outputs, const Rules& rules);

/// The vector-Jacobian product for each input, or null where no output depends on it. Each head has
/// the shape `batch + output.shape`, and each result `batch + input.shape`. Throws, with the
/// reason, at a stage that has no derivative.
Tensors gradients(const Tensors& outputs, const Tensors& heads, const Tensors& inputs,
                  const Rules& rules = {});

/// As `gradients` for one output, with zeros in place of null. A null head gives the Jacobian.
Tensors gradient(const ir::TensorRef& output, const Tensors& inputs, ir::TensorRef head,
                 const Rules& rules = {});

}  // namespace tenloom::te::graph
