// How a gradient goes back through a reduction.
#pragma once

#include "te/gradient/sum.h"

namespace tenloom::te::graph {

/// Terms, each of which is the gradient for `source` at its point.
struct Flow {
  Sum terms;
  ir::Expr source;
};

/// For a stage that is a sum, a product, a max or a min, whose value is `result`. `heads` has the
/// gradient for each of its points.
std::vector<Flow> flows_of(const ir::ComputeOp& stage, const ir::Reduce& reduction,
                           const Sum& heads, const ir::Expr& result);

}  // namespace tenloom::te::graph
