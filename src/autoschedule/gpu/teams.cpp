#include "autoschedule/gpu/teams.h"

namespace tenloom::autoschedule {

using namespace ir;

Expr BlockTile::team_origin(size_t side) const {
  const Expr team = threads.var / plan.team_threads();
  return (side == kRows ? team / plan.teams[kColumns] : team % plan.teams[kColumns]) *
         plan.team_tile[side];
}

std::unique_ptr<Team> Team::of(BlockTile tile) {
  if (tile.plan.instruction) return team_of_matrix_instruction(std::move(tile));
  return team_of_plain_arithmetic(std::move(tile));
}

BufferRef Team::new_registers(const std::string& name, DType dtype, const Exprs& shape) {
  return registers_.emplace_back(make<Buffer>(name, dtype, shape, "local"));
}

Substitution Team::own_point() const {
  Substitution point;
  for (const size_t side : {kRows, kColumns}) {
    Runs(tile_.product.loops[side], 1)
        .add_point(point, tile_.number[side] * tile_.plan.tile(side) + position_[side],
                   index_constant(0), true);
  }
  return point;
}

Stmt Team::start(const Exprs& values) const {
  Stmts stores;
  for (size_t i = 0; i < values.size(); ++i)
    stores.push_back(set_sum(substitute(values[i], own_point()), i));
  return at_each_point(sequence(stores));
}

Stmt Team::multiply(const Ring& ring, const Expr& first_slab) const {
  const TilePlan& plan = tile_.plan;
  const Loop slabs{make_var("slab"), ring.slabs()};
  const int64_t last = plan.slab / plan.step() - 1;
  const Loop steps = unrolled("step", last);
  const Expr zero = index_constant(0);
  const Expr ahead = slabs.var + plan.lookahead();
  const auto update_at = [&](const Expr& step) {
    return update((first_slab + slabs.var) * plan.slab + step * plan.step(), step % 2);
  };
  // Registers are double-buffered: each step loads the operands of the next. The barrier comes
  // before the last step, whose arithmetic then hides the first load of the next slab.
  const Stmt slab = sequence(
      {ring.load(ahead),
       wrap({steps}, sequence({load(ring.stage_of(slabs.var), steps.var + 1, (steps.var + 1) % 2),
                               ring.start(ahead, steps.var, last), update_at(steps.var)})),
       ring.finish(ahead), ring.await(), load(ring.stage_of(slabs.var + 1), zero, zero),
       update_at(index_constant(last))});
  return sequence({ring.fill(), ring.await(), load(zero, zero, zero), wrap({slabs}, slab)});
}

Stmt Team::multiply_in_place() const {
  constexpr int64_t kMaxUnrolledSteps = 8;
  const int64_t count = tile_.plan.slab / tile_.plan.step();
  const Loop inner = unrolled("step", std::min(count, kMaxUnrolledSteps));
  const Loop outer{make_var("steps"), count / inner.extent};
  const Expr step = outer.var * inner.extent + inner.var;
  const Expr zero = index_constant(0);
  return wrap({outer, inner},
              sequence({load(zero, step, zero), update(step * tile_.plan.step(), zero)}));
}

}  // namespace tenloom::autoschedule
