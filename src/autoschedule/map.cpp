#include "autoschedule/map.h"

#include "arith/simplify.h"
#include "autoschedule/access.h"
#include "autoschedule/steps.h"
#include "ir/build.h"

namespace tenloom::autoschedule {

using namespace ir;
using schedule::Loop;
using schedule::Loops;

MapPlan plan_map(const schedule::Nest& nest, const Machine& machine) {
  const Loops loops = nontrivial(nest.loops);
  if (loops.empty()) return {};
  MapPlan plan;
  plan.lane_loop = loops.back().var;
  plan.lanes = lanes_for(loops.back().extent, machine.lanes(widest_element(nest.body)));
  plan.cycles_per_vector = cycles(nest.body, plan.lanes);
  for (const Access& read : reads_in(nest.body, nest)) {
    if (read.is_dense_along(plan.lane_loop)) continue;
    plan.cycles_per_vector += plan.lanes;
    for (const Loop& loop : loops) {
      if (read.has_stride(loop.var, 1)) plan.tile_loop = loop.var;
    }
  }
  return plan;
}

void apply(const MapPlan& plan, schedule::Schedule& s, const std::string& block) {
  constexpr int64_t kTile = 16;
  // A longer row is cut up, so that a few of them still occupy every thread.
  constexpr int64_t kVectorsPerRun = 512;
  if (!plan.lane_loop) return;
  Vars outer = vars_except(s.nest(block).loops, {plan.lane_loop, plan.tile_loop});
  const auto [vectors, lane] = s.split(plan.lane_loop, index_constant(plan.lanes));
  Vars inner{vectors};
  if (plan.tile_loop) {
    const auto [tiles, within] = s.split(plan.tile_loop, index_constant(kTile));
    outer.push_back(tiles);
    inner.push_back(within);
  }
  Expr run = arith::simplify(min(s.extent(vectors), kVectorsPerRun));
  if (!arith::can_prove(le(s.extent(vectors), kVectorsPerRun))) {
    const auto [runs, within] = s.split(vectors, index_constant(kVectorsPerRun));
    outer.push_back(runs);
    inner[0] = within;
  }
  s.reorder(joined({outer, inner, {lane}}));
  s.set_mode(lane, LoopKind::kVectorized);
  parallelize(s, outer, run * plan.cycles_per_vector * (plan.tile_loop ? kTile : 1));
}

}  // namespace tenloom::autoschedule
