// Working out small tensors while a graph is built, as an importer does with shapes.
#pragma once

#include <functional>

#include "te/tensor.h"

namespace tenloom::te::graph {

/// Gives the element of a placeholder at a row-major position, or throws if that is not known.
using KnownElement = std::function<ir::Expr(const ir::TensorRef&, int64_t)>;

/// The elements of a tensor of a fixed shape, in terms of sizes, none of which is below
/// `least_size`.
ir::Exprs elements_of(const ir::TensorRef& tensor, const KnownElement& known, int64_t least_size);

}  // namespace tenloom::te::graph
