// The transpose of a read: each term of a sum goes to the element that the read came from.
#pragma once

#include "te/gradient/sum.h"

namespace tenloom::te::graph {

/// The tensor of this shape, each element of which is the total of the terms whose `subscripts`
/// name it. Terms that name none are dropped. Its work is of the order of the terms and elements.
ir::TensorRef placed(const std::string& name, Sum sum, ir::Exprs subscripts,
                     const ir::Exprs& shape);

}  // namespace tenloom::te::graph
