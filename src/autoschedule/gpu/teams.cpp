#include "autoschedule/gpu/teams.h"

#include <algorithm>

#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "runtime/gpu/device_code.h"

namespace tenloom::autoschedule {

using namespace ir;

namespace {

/// A thread's rows or columns. Its runs lie apart, so that neighbours have neighbouring ones.
struct OwnPoints {
  OwnPoints(const TileWork& work, size_t side)
      : count(work.plan.team_tile[side] / kScalarTeam[side]),
        width(
            std::clamp<int64_t>(gpu::kVectorBytes / graph::widest_element(work.product.stage.body),
                                1, std::min<int64_t>(count, 4))),
        runs(work.product.loops[side], width),
        run{make_var(side == kRows ? "row" : "column"), index_constant(count / width),
            LoopKind::kUnrolled},
        lane(runs.new_lane()) {
    const Expr in_team = side == kRows ? work.threads.var % kWarp / kScalarTeam[kColumns]
                                       : work.threads.var % kScalarTeam[kColumns];
    const Expr run_in_tile = work.team_origin(side) / width + run.var * kScalarTeam[side] + in_team;
    position = run_in_tile * width + lane.var;
    own_run = work.tiles[side] * (work.plan.tile(side) / width) + run_in_tile;
  }

  int64_t count, width;
  Runs runs;
  Loop run, lane;
  Expr position;  // Within the block's tile.
  Expr own_run;   // Among all.
};

}  // namespace

Expr TileWork::team_origin(size_t side) const {
  const Expr team = threads.var / plan.team_threads();
  return (side == kRows ? team / plan.teams[kColumns] : team % plan.teams[kColumns]) *
         plan.team_tile[side];
}

Stmt TileWork::through_registers(Step load, Step update) const {
  const Loop slabs{make_var("slab"), ring.slabs()};
  const int64_t last = plan.slab / plan.step() - 1;
  const Loop steps{make_var("step"), index_constant(last), LoopKind::kUnrolled};
  const Expr zero = index_constant(0);
  const Expr ahead = slabs.var + plan.lookahead();
  // The barrier comes before the last step, whose arithmetic then hides the next slab's first load.
  const Stmt slab = sequence(
      {ring.load(ahead),
       wrap({steps}, sequence({load(ring.stage_of(slabs.var), steps.var + 1, (steps.var + 1) % 2),
                               ring.start(ahead, steps.var, last),
                               update(slabs.var, steps.var, steps.var % 2)})),
       ring.finish(ahead), ring.await(), load(ring.stage_of(slabs.var + 1), zero, zero),
       update(slabs.var, index_constant(last), index_constant(1))});
  return sequence({ring.fill(), ring.await(), load(zero, zero, zero), wrap({slabs}, slab)});
}

Stmt with_plain_arithmetic(const TileWork& work) {
  const Combine& step = work.product.step();
  const BySide<OwnPoints> sides{OwnPoints(work, kRows), OwnPoints(work, kColumns)};
  const Loops own{sides[kRows].run, sides[kRows].lane, sides[kColumns].run, sides[kColumns].lane};
  const auto own_point = [&](bool clamps) {
    Substitution point;
    for (const OwnPoints& side : sides)
      side.runs.add_point(point, side.own_run, side.lane.var, clamps);
    return point;
  };
  Buffers registers = work.ring.buffers();
  const auto new_registers = [&](const BufferRef& like, const std::string& suffix,
                                 const Exprs& shape) -> BufferRef {
    return registers.emplace_back(make<Buffer>(like->name + suffix, like->dtype, shape, "local"));
  };

  const VarRef stage = make_var("stage");
  const VarRef in_slab = make_var("step");
  const VarRef slot = make_var("slot");
  Stmts loads;
  Exprs values = step.values;
  for (const size_t side : {kRows, kColumns}) {
    const OwnPoints& points = sides[side];
    const Exprs place{slot, points.run.var, points.lane.var};
    for (size_t i = 0; i < work.ring.tiles(side).size(); ++i) {
      const SharedTile& tile = work.ring.tiles(side)[i];
      const BufferRef held = new_registers(
          tile.buffer(), "_held", {index_constant(2), points.run.extent, points.lane.extent});
      loads.push_back(
          wrap({points.run, points.lane},
               store(held, place, load(tile.buffer(), tile.at(stage, points.position, in_slab)))));
      for (Expr& value : values) {
        value = rewrite<ExprNode>(value, [&](const ExprNode& e) {
          return same(Expr(&e), work.product.operands[side][i].term) ? load(held, place) : nullptr;
        });
      }
    }
  }
  const Buffers sums = transformed(
      step.buffers, [&](const BufferRef& b) { return new_registers(b, "_sum", extents_of(own)); });
  Stmts start;
  for (size_t i = 0; i < sums.size(); ++i)
    start.push_back(store(sums[i], point_of(own), substitute(work.starts[i], own_point(true))));

  const Runs depth(work.product.stage.reduction_loops(), 1);
  const Stmt products = work.through_registers(
      [&](const Expr& from, const Expr& at, const Expr& to) {
        return substitute(sequence(loads), {{stage, from}, {in_slab, at}, {slot, to}});
      },
      [&](const Expr& slab, const Expr& at, const Expr& from) {
        const Expr position = (work.first_slab + slab) * work.plan.slab + at;
        Substitution point = own_point(true);
        depth.add_point(point, position, index_constant(0));
        point[slot] = from;
        const Stmt update =
            wrap(own, substitute(make<Combine>(sums, point_of(own), step.reducer, values), point));
        return work.product.is_bilinear() ? update : if_then(lt(position, depth.count()), update);
      });

  Expr is_inside = bool_constant(true);
  for (const OwnPoints& side : sides)
    is_inside = is_inside & side.runs.has_point(side.own_run, side.lane.var);
  const Stmt finish = work.finish(
      transformed(sums, [&](const BufferRef& sum) { return load(sum, point_of(own)); }));
  return allocate(registers,
                  sequence({wrap(own, sequence(start)), products,
                            wrap(own, if_then(is_inside, substitute(finish, own_point(false))))}));
}

}  // namespace tenloom::autoschedule
