// The entry point of automatic scheduling, for CPUs and GPUs.
#pragma once

#include "autoschedule/machine.h"
#include "graph/graph.h"

namespace tenloom::autoschedule {

/// What was decided, a line for each decision.
using Notes = std::vector<std::string>;

/// The function as a graph for `autoschedule`. For a GPU, branches and loops stay opaque code,
/// along with their bodies.
graph::Graph graph_to_schedule(const ir::PrimFuncRef& func, const Machine& machine);

/// Schedules the stages, from the structure of their accesses and the machine model alone.
void autoschedule(graph::Graph& graph, const Machine& machine, Notes* notes = nullptr);

}  // namespace tenloom::autoschedule
