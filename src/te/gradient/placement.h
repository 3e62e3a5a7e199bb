// The transpose of a read: each term of a sum goes to the element that the read came from.
//
//     for i: for k: G[i + k] += v(i, k)   ->   G[p] = sum(v(p - k, k) if 0 <= p - k < n, k)
#pragma once

#include "te/gradient/sum.h"

namespace tenloom::te::graph {

/// The tensor of this shape in which each element is the total of the terms whose `subscripts`
/// select it. Terms that are out of bounds are dropped. Computing it takes time linear in the
/// number of terms and elements.
ir::TensorRef placed(const std::string& name, Sum sum, ir::Exprs subscripts,
                     const ir::Exprs& shape);

}  // namespace tenloom::te::graph
