#pragma once

#include "autoschedule/machine.h"
#include "graph/graph.h"

namespace tenloom::autoschedule {

/// What was decided, a line for each decision.
using Notes = std::vector<std::string>;

/// On a GPU, what a branch or a loop holds stays as it is.
graph::Graph graph_to_schedule(const ir::PrimFuncRef& func, const Machine& machine);

/// Schedules the stages, from the structure of their accesses and the machine model alone.
void autoschedule(graph::Graph& graph, const Machine& machine, Notes* notes = nullptr);

}  // namespace tenloom::autoschedule
