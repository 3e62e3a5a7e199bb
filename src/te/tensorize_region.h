// What a tensorized loop covers, in the terms of the graph, for the author of an intrinsic.
#pragma once

#include "te/lower_stages.h"

namespace tenloom::te::graph {

struct Region {
  AxisRanges axes;  // The stage's roots.
  std::vector<std::pair<ir::TensorRef, std::vector<Range>>> inputs;
};

/// While the tensorized loop and those inside it run, and the outer ones stay symbolic.
Region tensorize_region(const Stage& stage, const AxisRanges& bounds);

/// The stage's body within the region, on the inputs and axes of an intrinsic's formula. Axes and
/// dimensions pair from the right.
ir::Exprs restate_body(const Stage& stage, const Region& region, const ir::ComputeOp& intrinsic);

}  // namespace tenloom::te::graph
