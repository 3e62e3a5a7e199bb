// Propagates a gradient back through a sum, a product, a max or a min.
#pragma once

#include "te/gradient/sum.h"

namespace tenloom::te::graph {

/// The cotangent of `source`, which is the reduced expression or the initial value, at each point.
struct SourceGradient {
  Sum terms;
  ir::Expr source;
};

/// The cotangents of the operands of a stage that is a sum, a product, a max or a min. `result` is
/// the stage's value, and `heads` its cotangent at each of its points.
std::vector<SourceGradient> reduction_gradients(const ir::ComputeOp& stage,
                                                const ir::Reduce& reduction, const Sum& heads,
                                                const ir::Expr& result);

}  // namespace tenloom::te::graph
