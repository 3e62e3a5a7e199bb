// The outermost level of a contraction: which block has which tile, and what becomes of its sums.
#include "arith/simplify.h"
#include "autoschedule/gpu/teams.h"
#include "ir/build.h"

namespace tenloom::autoschedule {

using namespace ir;

namespace {

/// Takes the next digit off a block's number.
Expr digit(Expr& rest, const Expr& count) {
  const Expr base = arith::simplify(max(count, 1));
  return std::exchange(rest, rest / base) % base;
}

/// Blocks that run at the same time cover a square of tiles, whose operands the cache can hold.
int64_t rows_in_a_band(const Expr& tiles) {
  int64_t count = 16;
  while (as_int(tiles).value_or(1) % count != 0) --count;
  return count;
}

Stmt tile_kernel(const PlannedProduct& planned, const Gpu& gpu, const Loop& parts,
                 const Exprs& starts, Team::Finish finish) {
  const auto& [product, plan] = planned;
  const Runs batches(product.batches, 1);
  BySide<Expr> counts;
  for (const size_t side : {kRows, kColumns})
    counts[side] = arith::simplify(ceil_div(Runs(product.loops[side], 1).count(), plan.tile(side)));
  const Loop blocks = thread_loop(
      "blockIdx.x", arith::simplify(batches.count() * counts[kRows] * counts[kColumns]));
  const Loop threads = cooperating_threads(plan.threads(), plan.resident_blocks);

  const int64_t band = rows_in_a_band(counts[kRows]);
  Expr rest = blocks.var;
  const Expr in_band = digit(rest, index_constant(band));
  const Expr column = digit(rest, counts[kColumns]);
  const BySide<Expr> tiles{digit(rest, counts[kRows] / band) * band + in_band, column};
  Substitution batch;
  batches.add_point(batch, rest, index_constant(0));

  const Expr slabs =
      arith::simplify(ceil_div(Runs(product.stage.reduction_loops(), 1).count(), plan.slab));
  const Expr share = arith::simplify(ceil_div(slabs, plan.parts));
  const Expr first_slab = plan.parts > 1 ? parts.var * share : index_constant(0);
  const Ring ring(planned, gpu, threads, tiles, first_slab,
                  plan.parts > 1 ? min(share, slabs - first_slab) : slabs);
  const auto team = Team::of({product, plan, threads, tiles, ring.tiles()});
  const Stmt code =
      sequence({team->start(starts), allocate(ring.buffers(), team->multiply(ring, first_slab)),
                team->write_out(finish)});
  return wrap({blocks, parts, threads}, substitute(allocate(team->registers(), code), batch));
}

}  // namespace

Stmt apply(const PlannedProduct& planned, const Gpu& gpu) {
  const MatrixProduct& product = planned.product;
  const Combine& step = product.step();
  const Loop parts = thread_loop("blockIdx.y", index_constant(planned.plan.parts));
  Exprs sums = transformed(statements_of(product.stage.init),
                           [](const Stmt& s) { return s.as<Store>()->value; });
  if (planned.plan.parts == 1)
    return tile_kernel(planned, gpu, parts, sums,
                       [&](const Exprs& totals) { return product.finished(totals); });

  // A second kernel adds the parts in order, so that the result is the same at each call.
  const Loops outputs = product.stage.spatial_loops();
  const Loops places = joined({{parts}, outputs});
  const BufferRef partial = make<Buffer>(product.stage.name + "_parts", step.buffers[0]->dtype,
                                         extents_of(places), "global");
  const Stmt first =
      tile_kernel(planned, gpu, parts, neutral_values(*step.reducer),
                  [&](const Exprs& totals) { return store(partial, point_of(places), totals[0]); });
  for (int64_t part = 0; part < planned.plan.parts; ++part)
    sums = apply_reducer(*step.reducer, sums,
                         {load(partial, joined({{index_constant(part)}, point_of(outputs)}))});
  return allocate({partial},
                  sequence({first, on_threads(outputs, product.finished(sums), gpu, true)}));
}

}  // namespace tenloom::autoschedule
