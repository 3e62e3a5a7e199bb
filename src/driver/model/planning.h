#pragma once

#include "driver/model/partition.h"
#include "runtime/model_plan.h"

namespace tenloom::driver {

struct PlannedModel {
  ModelPlan plan;
  ir::PrimFuncRef sizing;
  std::vector<ir::PrimFuncRef> kernels;  // No two are alike.
};

/// `requirements` are what a call's sizes must meet.
PlannedModel plan_model(const Network& network, const std::vector<Part>& parts,
                        const ir::Requirements& requirements);

}  // namespace tenloom::driver
