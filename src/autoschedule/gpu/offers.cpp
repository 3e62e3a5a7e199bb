#include "autoschedule/gpu/offers.h"

#include <algorithm>

#include "autoschedule/gpu/threads.h"
#include "autoschedule/stage.h"
#include "autoschedule/steps.h"

namespace tenloom::autoschedule {

using namespace ir;
using schedule::Nest;

GpuOffers GpuOffers::of(const Nest& stage, const Gpu& gpu) {
  const auto is_fixed = [&](const Loop& loop) {
    return !loop.extent->is_volatile && !uses_any(loop.extent, stage.loops);
  };
  if (!is_schedulable(stage) || !std::ranges::all_of(stage.spatial_loops(), is_fixed))
    return {stage};
  GpuOffers offers{with_a_spatial_loop(stage.is_rectangular() ? with_merged_loops(stage) : stage)};
  if (stage.reduction.empty()) {
    offers.map = plan_gpu_map(offers.stage, gpu);
    return offers;
  }
  offers.reduction = plan_gpu_reduction(offers.stage, gpu);
  if (const auto product = MatrixProduct::of_merged(stage, nullptr))
    offers.tiles = plan_tiles(*product, gpu);
  return offers;
}

bool GpuOffers::tiles_win() const {
  // Both estimates are rough, and tiles save the launch of an epilogue, so they win a close call.
  constexpr double kMargin = 2;
  return tiles && reduction && tiles->plan.cycles <= kMargin * reduction->cycles;
}

double GpuOffers::cycles() const {
  if (tiles && tiles_win()) return tiles->plan.cycles;
  if (reduction) return reduction->cycles;
  return map ? map->cycles : 0;
}

}  // namespace tenloom::autoschedule
