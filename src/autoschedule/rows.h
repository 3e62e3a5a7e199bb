// Running a chain of stages a tile of rows at a time, so that its temporaries stay in the cache:
// softmax, norms, attention, a reduction over a contraction, stencils and pooling.
#pragma once

#include <optional>

#include "autoschedule/fusion_costs.h"
#include "graph/grouping.h"

namespace tenloom::autoschedule {

/// The last stage's leading loops, of which the last is cut into tiles, and what each tile needs.
struct RowsPlan {
  graph::Group group;
  ir::Loops tiles = {};
  int64_t rows = 1;
  bool has_contractions = false;
  bool is_masked = false;                   // Whether a mask has shortened its loops.
  std::vector<schedule::Nest> checks = {};  // Which such loops need to have run first.
  /// What is left of the stages inside a tile, on small buffers, in terms of `tiles` and `sizes`.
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

/// For the chain that ends in the one stage of `last`. The tiles that gain the most, or else lose
/// the least. Nothing if no stage can join it.
std::optional<RowsPlan> plan_rows(const graph::Group& last, StageFacts stage_facts,
                                  const Machine& machine);

/// For a contraction by itself: tiles of rows along the axis of its result at `position`, which
/// only a mask makes worth having. Nothing if they would be too few.
std::optional<RowsPlan> plan_rows_alone(const graph::Group& group, size_t position);

/// `tile` is the plan's stages, scheduled.
ir::Stmt apply(const RowsPlan& plan, const ir::Stmt& tile);

}  // namespace tenloom::autoschedule
