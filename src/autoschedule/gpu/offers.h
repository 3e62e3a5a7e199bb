// The plans that a GPU's strategies offer for one stage by itself.
#pragma once

#include "autoschedule/gpu/map.h"
#include "autoschedule/gpu/reduction.h"
#include "autoschedule/gpu/tile_plan.h"

namespace tenloom::autoschedule {

struct GpuOffers {
  schedule::Nest stage;  // The stage with its loops merged, as the map and the reduction see it.
  std::optional<GpuMapPlan> map = std::nullopt;
  std::optional<GpuReductionPlan> reduction = std::nullopt;
  std::optional<PlannedProduct> tiles = std::nullopt;

  /// All three plans are empty for a stage that fits no strategy.
  static GpuOffers of(const schedule::Nest& stage, const ir::Gpu& gpu);
  bool tiles_win() const;
  /// The cycles of the winning plan, or zero if there is none.
  double cycles() const;
};

/// Returns the total cycles of the stages at these positions of a run, if each is its own kernel.
using CyclesApart = ir::FunctionRef<double(const std::vector<size_t>&)>;

}  // namespace tenloom::autoschedule
