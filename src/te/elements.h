// Evaluates small tensors symbolically while a graph is built, as an importer must for shapes.
#pragma once

#include <functional>
#include <optional>

#include "te/tensor.h"

namespace tenloom::te::graph {

/// Gives a tensor's element at a row-major position, or nothing.
using ElementSource = std::function<std::optional<ir::Expr>(const ir::TensorRef&, int64_t)>;

/// The elements of a tensor of constant shape, as expressions of sizes, which are assumed to be at
/// least `least_size`. `known` is asked for the elements of tensors that are not computes.
/// `stand_in` is asked for any element that cannot be evaluated, producers before their consumers.
/// The result is empty if some element is still unknown.
std::optional<ir::Exprs> elements_of(const ir::TensorRef& tensor, const ElementSource& known,
                                     const ElementSource& stand_in, int64_t least_size);

}  // namespace tenloom::te::graph
