// Describes the machine model and the CPU strategies' plans in words, for a module's `explain`.
#pragma once

#include <string>

#include "autoschedule/map.h"
#include "autoschedule/offers.h"
#include "autoschedule/rows.h"
#include "autoschedule/running.h"
#include "autoschedule/scatter.h"

namespace tenloom::autoschedule {

std::string explain(const Machine& machine);
std::string explain(const MapPlan& plan, const schedule::Nest& stage);
std::string explain(const ReductionPlan& plan, const schedule::Nest& stage, const Machine& machine);
std::string explain(const ContractionPlan& plan, const schedule::Nest& stage,
                    const std::optional<graph::Epilogue>& epilogue, const Machine& machine);
/// The estimated cycles of the winning plan and of the runner-up, or "" if there is only one plan.
std::string explain(const Offers& offers);
std::string explain(const RowsPlan& plan);
std::string explain(const RunningPlan& plan, const schedule::Nest& stage);
std::string explain(const ScatterPlan& plan, const schedule::Nest& stage);

/// The temporaries of a scheduled statement, with their sizes.
std::string explain_scratch(const ir::Stmt& body);

}  // namespace tenloom::autoschedule
