#include "autoschedule/map.h"

#include "arith/simplify.h"
#include "autoschedule/access.h"
#include "autoschedule/steps.h"
#include "ir/build.h"
#include "ir/work.h"

namespace tenloom::autoschedule {

using namespace ir;

MapPlan plan_map(const schedule::Nest& nest, const Machine& machine) {
  constexpr int64_t kCyclesPerRun = 2048;
  constexpr int64_t kTransposedRun = 256;
  const Loops loops = nontrivial(nest.loops);
  if (loops.empty()) return {};
  MapPlan plan;
  plan.lane_loop = loops.back().var;
  plan.lanes = lanes_for(loops.back().extent, machine.lanes(widest_element(nest.body)));
  plan.vectors_per_task =
      std::max<int64_t>(kCyclesPerRun / operation_cycles(nest.body, plan.lanes), 4);
  for (const Access& read : reads_in(nest.body, nest)) {
    if (read.is_dense_along(plan.lane_loop)) continue;
    for (const Loop& loop : loops) {
      if (read.has_stride(loop.var, 1)) plan.tile_loop = loop.var;
    }
  }
  if (plan.tile_loop) {
    plan.lanes = std::min(plan.lanes, kMaxTransposed);
    plan.vectors_per_task = kTransposedRun / plan.lanes;
  }
  return plan;
}

void apply(const MapPlan& plan, schedule::Schedule& s, const std::string& block) {
  if (!plan.lane_loop) return;
  Vars outer = vars_except(s.nest(block).loops, {plan.lane_loop, plan.tile_loop});
  const auto [vectors, lane] = s.split(plan.lane_loop, index_constant(plan.lanes));
  Vars inner{vectors};
  if (plan.tile_loop) {
    const auto [tiles, within] = s.split(plan.tile_loop, index_constant(plan.lanes));
    outer.push_back(tiles);
    inner.push_back(within);
  }
  if (!arith::can_prove(le(s.extent(vectors), plan.vectors_per_task))) {
    const auto [runs, within] = s.split(vectors, index_constant(plan.vectors_per_task));
    outer.push_back(runs);
    inner[0] = within;
  }
  s.reorder(joined({outer, inner, {lane}}));
  s.set_mode(lane, LoopKind::kVectorized);
  parallelize(s, outer);
  if (plan.tile_loop) transpose_loads(s, block);
}

}  // namespace tenloom::autoschedule
