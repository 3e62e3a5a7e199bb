// A kernel against the machine's two limits: how fast it computes, and how fast it moves memory.
#pragma once

#include "autoschedule/machine.h"
#include "graph/graph.h"

namespace tenloom::autoschedule {

/// What the formulas of a kernel ask for. Both sides of a branch count. A loop around stages, or
/// one whose length comes from data, counts for one round.
struct Workload {
  /// On data, not on subscripts. A math function is one, and so is a lane of a dot instruction.
  double operations = 0;
  double arithmetic_cycles = 0;  // If every core did nothing but these, in full vectors.
  double bytes = 0;              // Of the parameters, each element once.

  static Workload of(graph::Graph& graph, const Machine& machine);
};

/// The cycles in which all cores together read `bytes` of a working set of `footprint` bytes.
double memory_cycles(double bytes, double footprint, const Machine& machine);

}  // namespace tenloom::autoschedule
