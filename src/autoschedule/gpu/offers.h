// The plans that a GPU's strategies offer for one stage by itself.
#pragma once

#include "autoschedule/gpu/map.h"
#include "autoschedule/gpu/reduction.h"
#include "autoschedule/gpu/tile_plan.h"

namespace tenloom::autoschedule {

struct GpuOffers {
  schedule::Nest stage;  // With its loops merged, as the map and the reduction see it.
  std::optional<GpuMapPlan> map = std::nullopt;
  std::optional<GpuReductionPlan> reduction = std::nullopt;
  std::optional<PlannedProduct> tiles = std::nullopt;

  /// A stage that fits no strategy gets none.
  static GpuOffers of(const schedule::Nest& stage, const ir::Gpu& gpu);
  bool tiles_win() const;
  /// The winner's.
  double cycles() const;
};

/// The cycles of some stages of a run, by their positions, with a kernel for each.
using CyclesApart = ir::FunctionRef<double(const std::vector<size_t>&)>;

}  // namespace tenloom::autoschedule
