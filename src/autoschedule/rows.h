// Running a chain of stages a tile of rows at a time, so that its temporaries stay in the cache:
// softmax, norms, attention, a reduction over a contraction, stencils and pooling.
#pragma once

#include <optional>

#include "autoschedule/machine.h"
#include "graph/run.h"

namespace tenloom::autoschedule {

/// The last stage's leading loops, of which the last is cut into tiles, and what each tile needs.
struct RowsPlan {
  std::vector<size_t> members;  // Positions of stages, in order.
  ir::Loops tiles;
  int64_t rows = 1;
  bool has_contractions = false;
  bool is_masked = false;  // Whether a mask has shortened its loops.
  /// What is left of the stages inside a tile, on small buffers, in terms of `tiles` and `sizes`.
  std::vector<schedule::Nest> stages;
  std::vector<std::pair<ir::VarRef, ir::Expr>> sizes;
  ir::Buffers temporaries;
};

/// For the chain that ends in the stage at `last`, among those that are `is_free`. Nothing if no
/// stage is worth joining it.
std::optional<RowsPlan> plan_rows(const graph::Run& run, const graph::Users& users, size_t last,
                                  const std::vector<bool>& is_free, const Machine& machine);

/// `tile` is the plan's stages, scheduled.
ir::Stmt apply(const RowsPlan& plan, const ir::Stmt& tile);

}  // namespace tenloom::autoschedule
