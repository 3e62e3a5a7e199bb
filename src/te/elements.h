// Working out small tensors while a graph is built, as an importer does with shapes.
#pragma once

#include <functional>
#include <optional>

#include "te/tensor.h"

namespace tenloom::te::graph {

/// Gives a tensor's element at a row-major position, or null.
using ElementSource = std::function<std::optional<ir::Expr>(const ir::TensorRef&, int64_t)>;

/// The elements of a tensor of a fixed shape, in terms of sizes, none of which is below
/// `least_size`. `known` is asked for those of placeholders, and `stand_in` for any that cannot be
/// worked out, innermost first. Nothing if that does not get to all of them.
std::optional<ir::Exprs> elements_of(const ir::TensorRef& tensor, const ElementSource& known,
                                     const ElementSource& stand_in, int64_t least_size);

}  // namespace tenloom::te::graph
