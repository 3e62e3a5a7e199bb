// The strategy for stages that do not reduce: parallel loops around vectors along the output.
#pragma once

#include <string>

#include "autoschedule/machine.h"
#include "schedule/schedule.h"

namespace tenloom::autoschedule {

struct MapPlan {
  ir::VarRef lane_loop;  // Null if the stage has one element.
  int lanes = 1;
  /// Unless null, a loop along which a transposed input is dense, so that a tile of it uses up
  /// each cache line that a vector touches.
  ir::VarRef tile_loop;
  /// Whether such tiles ask for the next ones, since the hardware cannot foresee so many streams.
  bool prefetches = false;
  /// Whether the vectors that touch no edge are enough to get code of their own, or else whether
  /// the tiles are enough to make square blocks.
  bool has_long_rows = false;
  /// A longer row is cut up, so that a few rows still occupy every thread.
  int64_t vectors_per_task = 1;
  double cycles = 0;  // On one core.
};

MapPlan plan_map(const schedule::Nest& nest, const Machine& machine);
void apply(const MapPlan& plan, schedule::Schedule& s, const std::string& block);

}  // namespace tenloom::autoschedule
