// From a graph that has been cut into kernels to the instructions that run it.
#pragma once

#include "graph/constants.h"
#include "runtime/model_plan.h"

namespace tenloom::driver {

struct PlannedModel {
  ModelPlan plan;
  ir::PrimFuncRef sizing;
  std::vector<ir::PrimFuncRef> kernels;  // No two are alike.
};

/// The graph has no stages left.
PlannedModel plan_model(graph::Graph& graph, const graph::Constants& constants);

}  // namespace tenloom::driver
