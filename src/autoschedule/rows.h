// The strategy that fuses a chain of stages a tile of rows at a time, so that its temporaries stay
// in the cache: softmax, norms, attention, a reduction over a contraction, stencils and pooling.
//
//     for i, j: E[i, j] = exp(X[i, j])            parallel tile:
//     for i, j: S[i] += E[i, j]             ->      for i in tile: for j: E'[i, j] = exp(...)
//     for i, j: Y[i, j] = E[i, j] / S[i]            for i in tile: for j: S'[i] += E'[i, j]
//                                                   for i in tile: for j: Y[...] = E'[i, j] / S'[i]
#pragma once

#include <optional>

#include "autoschedule/fusion_costs.h"
#include "graph/grouping.h"

namespace tenloom::autoschedule {

/// A tiling of some axes of the last stage, and the parts of its producers that each tile needs. A
/// tile has `rows` iterations of the last of those axes, and one of each of the others.
struct RowsPlan {
  graph::Group group;
  ir::Loops tiles = {};
  int64_t rows = 1;
  bool has_contractions = false;
  bool is_masked = false;                   // Whether a mask has shortened its loops.
  std::vector<schedule::Nest> checks = {};  // The finiteness checks that shortened loops depend on.
  /// The stages restricted to one tile, with temporaries of the tile's size, in terms of `tiles`
  /// and `sizes`.
  std::vector<schedule::Nest> stages = {};
  std::vector<std::pair<ir::VarRef, ir::Expr>> sizes = {};
  ir::Buffers temporaries = {};
  FusionCosts costs = {};
};

/// What the scheduler knows of the stage at a position.
struct StageFacts {
  ir::FunctionRef<bool(size_t)> may_join;
  ir::FunctionRef<const Offers&(size_t)> offers;
};

/// Plans the chain that ends in the one stage of `last`. Gives the tiling that gains the most, or
/// else loses the least, and nothing if no producer can join.
std::optional<RowsPlan> plan_rows(const graph::Group& last, StageFacts stage_facts,
                                  const Machine& machine);

/// Plans tiles of rows for a contraction by itself, along the axis of its result at `position`.
/// They are worth having only if a mask then shortens their loops. Nothing if they would be too
/// few.
std::optional<RowsPlan> plan_rows_alone(const graph::Group& group, size_t position);

/// Puts the parallel loops over tiles around `tile`, which is the plan's stages, scheduled.
ir::Stmt apply(const RowsPlan& plan, const ir::Stmt& tile);

}  // namespace tenloom::autoschedule
