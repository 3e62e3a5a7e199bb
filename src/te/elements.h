// Working out small tensors while a graph is built, as an importer does with shapes.
#pragma once

#include <functional>

#include "te/tensor.h"

namespace tenloom::te::graph {

/// Gives the element of a placeholder at a row-major position, or throws if that is not known.
using KnownElement = std::function<ir::Expr(const ir::TensorRef&, int64_t)>;

/// The elements of a tensor of a fixed shape, in terms of sizes, each of which is positive.
ir::Exprs elements_of(const ir::TensorRef& tensor, const KnownElement& known);

}  // namespace tenloom::te::graph
