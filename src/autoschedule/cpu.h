// The CPU's scheduler, which offers the stages of a run to each strategy in turn.
#pragma once

#include "autoschedule/autoschedule.h"
#include "graph/run.h"

namespace tenloom::autoschedule {

/// Picks a strategy for each stage, or for a chain of them, and applies it.
ir::Stmt schedule_for_cpu(graph::Run run, const Machine& machine, Notes* notes);

}  // namespace tenloom::autoschedule
