// Moves each reduction that is only a part of a formula into a stage of its own.
//
//     B[i] = A[i] / sum(A[k], k)   ->   B_reduce0[] = sum(A[k], k)
//                                       B[i] = A[i] / B_reduce0[]
#pragma once

#include <string>

#include "ir/nodes.h"

namespace tenloom::te::graph {

/// Gives a body that either is all the values of one reduction, in order, or holds no reduction.
/// Every other one is replaced by a read of a new stage, over the enclosing axes that it uses.
ir::Exprs extract_nested_reductions(const std::string& name, const ir::Axes& axes, ir::Exprs body);

}  // namespace tenloom::te::graph
