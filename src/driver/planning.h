// Turns a graph that has been cut into kernels into the plan that runs it.
#pragma once

#include "graph/constants.h"
#include "runtime/model_plan.h"

namespace tenloom::driver {

struct PlannedModel {
  ModelPlan plan;
  ir::PrimFuncRef sizing;                // Checks the inputs, and fills the table of sizes.
  std::vector<ir::PrimFuncRef> kernels;  // Equal kernels appear only once.
};

/// Every stage of the graph must already have been cut into an opaque kernel.
PlannedModel plan_model(graph::Graph& graph, const graph::Constants& constants);

}  // namespace tenloom::driver
