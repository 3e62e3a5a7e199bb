// The region that a tensorized loop covers, in the graph's terms, for the author of an intrinsic.
#pragma once

#include "te/lower_stages.h"

namespace tenloom::te::graph {

struct Region {
  AxisRanges axes;  // The range of each root axis of the stage.
  std::vector<std::pair<ir::TensorRef, std::vector<Range>>> inputs;
};

/// The ranges of axes and inputs that are covered while the tensorized loop and those inside it
/// run. The outer loops stay symbolic.
Region tensorize_region(const Stage& stage, const AxisRanges& bounds);

/// The stage's body within the region, rewritten onto the inputs and axes of an intrinsic's
/// formula. Axes and dimensions are matched from the right.
ir::Exprs restate_body(const Stage& stage, const Region& region, const ir::ComputeOp& intrinsic);

}  // namespace tenloom::te::graph
