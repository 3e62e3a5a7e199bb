// Applies the outermost level of a contraction's plan: it gives each block a tile of the result,
// and combines the partial sums if the depth is split among blocks (split-K).
//
//     for i: for j: for k:         for part: for band: for column tile: for row tile in band:
//       C[i, j] += ...        ->     the tile, by the teams of a block's threads
//                                  for i: for j: for part: C[i, j] += P[part, i, j]
#include "arith/simplify.h"
#include "autoschedule/gpu/teams.h"
#include "autoschedule/gpu/threads.h"
#include "ir/build.h"

namespace tenloom::autoschedule {

using namespace ir;
using schedule::Nest;
using schedule::Schedule;

namespace {

/// The height of a band, in tiles: the largest divisor of `tiles` up to 16. Blocks are numbered
/// down the columns of a band. So those that run at the same time cover a nearly square region,
/// whose operands the second-level cache can hold.
int64_t band_height(const Expr& tiles) {
  int64_t count = 16;
  while (as_int(tiles).value_or(1) % count != 0) --count;
  return count;
}

/// The range of slabs that one block sums.
struct Slabs {
  Expr first, count;
};

/// The code of a block's threads. The sums' `initial_values` and the code that `finish` returns are
/// in terms of the product's loops.
Stmt tile_code(const PlannedProduct& planned, const Gpu& gpu, const BySide<Expr>& tiles,
               const Slabs& slabs, const Exprs& initial_values, Team::Finish finish) {
  const auto& [product, plan] = planned;
  const Loop threads = cooperating_threads(plan.threads(), plan.resident_blocks);
  const Ring ring(planned, gpu, threads, tiles, slabs.first, slabs.count);
  const auto team = Team::of({product, plan, threads, tiles, ring.tiles()});
  const Stmt code = sequence({team->start(initial_values),
                              allocate(ring.buffers(), team->multiply(ring, slabs.first)),
                              team->write_out(finish)});
  return wrap({threads}, allocate(team->registers(), code));
}

/// Schedules the block `total`, which adds the partial sums of the parts, as a second kernel. It
/// adds them in order, so that the result is deterministic.
void add_parts(Schedule& s, const std::string& total, const MatrixProduct& product,
               const Gpu& gpu) {
  const Nest nest = s.nest(total);
  s.reorder(joined({vars_of(nest.spatial_loops()), nest.reduction}));
  const std::string finish = s.accumulate(total, nest.reduction[0], "local");
  if (product.consumer) s.fuse_consumer(finish, *product.consumer, false);
  bind_to_blocks(s, s.fuse(vars_of(nest.spatial_loops())), block_size(gpu));
}

}  // namespace

Stmt apply(const PlannedProduct& planned, const Gpu& gpu) {
  const MatrixProduct& product = planned.product;
  const TilePlan& plan = planned.plan;
  const std::string& block = product.stage.name;
  Schedule s(product.stage.to_stmt());
  const Vars outputs =
      vars_of(joined({product.batches, product.loops[kRows], product.loops[kColumns]}));
  s.reorder(joined({outputs, product.stage.reduction}));

  const VarRef depth = s.fuse(product.stage.reduction);
  Slabs slabs{index_constant(0), arith::simplify(ceil_div(s.extent(depth), plan.slab))};
  VarRef part;
  std::string total;
  if (plan.parts > 1) {
    const Expr slabs_per_part = arith::simplify(max(ceil_div(slabs.count, plan.parts), 1));
    part = s.split(depth, slabs_per_part * plan.slab, true).first;
    s.reorder(joined({{part}, outputs}));
    total = s.accumulate(block, part, "global", {part});
    slabs = {part * slabs_per_part, min(slabs_per_part, slabs.count - part * slabs_per_part)};
  }
  const Nest summing = s.nest(block);
  const Exprs initial_values = transformed(
      statements_of(summing.init), [](const Stmt& init) { return init.as<Store>()->value; });
  const auto finish = [&](const Exprs& sums) {
    const Combine& step = *summing.body.as<Combine>();
    return part ? store(step.buffers[0], step.indices, sums[0]) : product.finished(sums);
  };

  const auto tiles_along = [&](size_t side) {
    return s.split(s.fuse(vars_of(product.loops[side])), index_constant(plan.tile(side)));
  };
  const auto [row_tiles, row] = tiles_along(kRows);
  const auto [column_tile, column] = tiles_along(kColumns);
  const int64_t band_rows = band_height(s.extent(row_tiles));
  const auto [band, in_band] = s.split(row_tiles, index_constant(band_rows));
  const Vars tiles = joined({vars_of(product.batches), {band, column_tile, in_band}});
  s.reorder(joined({tiles, {row, column}}));
  s.tensorize_with(row, tile_code(planned, gpu, {band * band_rows + in_band, column_tile}, slabs,
                                  initial_values, finish));
  s.bind(s.fuse(tiles), "blockIdx.x");
  if (part) {
    s.bind(part, "blockIdx.y");
    add_parts(s, total, product, gpu);
  }
  return s.root();
}

}  // namespace tenloom::autoschedule
