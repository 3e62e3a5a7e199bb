// The strategy for stages that do not reduce: parallel loops around vectors along the output.
//
//     for i: for j: Y[i, j] = f(X[i, j])   ->   parallel i: for v: vectorized lane: ...
//
// A transposed input is read in square tiles, which shuffles transpose.
//
//     for i: for j: Y[i, j] = f(X[j, i])   ->   parallel tile of i: for v:
//                                                 load and transpose a square of X
//                                                 for i in tile: vectorized lane: ...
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
  /// Whether such tiles prefetch the next ones, since the hardware cannot follow so many streams.
  bool prefetches = false;
  /// Whether a row is long enough for more structure. Without tiles, its interior vectors then get
  /// code without masks. With prefetched tiles, those are grouped in square blocks.
  bool has_long_rows = false;
  /// Whether a row's last vector overlaps the one before it, and so needs no mask.
  bool shifts_last_vector = false;
  /// A longer row is cut up, so that a few rows still occupy every thread.
  int64_t vectors_per_task = 1;
  double cycles = 0;  // On one core.
};

MapPlan plan_map(const schedule::Nest& nest, const Machine& machine);
void apply(const MapPlan& plan, schedule::Schedule& s, const std::string& block);

}  // namespace tenloom::autoschedule
