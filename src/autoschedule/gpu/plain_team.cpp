// Teams that use scalar arithmetic: a warp of 4 x 8 threads, each with a register tile. A thread's
// runs of rows and of columns are interleaved with the other threads', so that adjacent threads
// read adjacent vectors of shared memory.
#include <algorithm>

#include "autoschedule/gpu/teams.h"
#include "ir/compare.h"
#include "runtime/gpu/device_code.h"

namespace tenloom::autoschedule {

using namespace ir;

namespace {

class PlainTeam final : public Team {
 public:
  explicit PlainTeam(BlockTile tile) : Team(std::move(tile)), step_(tile_.product.step()) {
    threads_per_row_ = kScalarTeam[kColumns];
    const BySide<Expr> in_team{tile_.threads.var % kWarp / threads_per_row_,
                               tile_.threads.var % threads_per_row_};
    for (const size_t side : {kRows, kColumns}) {
      const int64_t count = tile_.plan.team_tile[side] / kScalarTeam[side];
      int64_t width = std::min<int64_t>(count, 4);
      for (const SharedTile& operand : tile_.operands[side])
        width = std::min(width, gpu::kVectorBytes / operand.buffer()->dtype.bytes());
      const Loop run = unrolled(side == kRows ? "row" : "column", count / width);
      const Loop lane = runs_.emplace_back(tile_.product.loops[side], width).new_lane();
      const Expr run_in_tile =
          tile_.team_origin(side) / width + run.var * kScalarTeam[side] + in_team[side];
      own_[side] = {run, lane};
      position_[side] = run_in_tile * width + lane.var;
      own_run_[side] = tile_.number[side] * (tile_.plan.tile(side) / width) + run_in_tile;
      for (const SharedTile& operand : tile_.operands[side]) {
        operand_registers_[side].push_back(
            new_registers(operand.buffer()->name + "_held", operand.buffer()->dtype,
                          {index_constant(2), run.extent, lane.extent}));
      }
    }
    const Loops all = joined({own_[kRows], own_[kColumns]});
    subscripts_ = point_of(all);
    for (const BufferRef& total : step_.buffers)
      sums_.push_back(new_registers(total->name + "_sum", total->dtype, extents_of(all)));
  }

  Substitution own_point() const override { return point(true); }

  Stmt write_out(Finish finish) const override {
    Expr is_inside = bool_constant(true);
    for (const size_t side : {kRows, kColumns})
      is_inside = is_inside & runs_[side].has_point(own_run_[side], lane_of(side));
    const Exprs totals =
        transformed(sums_, [&](const BufferRef& total) { return ir::load(total, subscripts_); });
    return at_each_point(if_then(is_inside, substitute(finish(totals), point(false))));
  }

 private:
  /// The variable of the loop over the elements of one run.
  const VarRef& lane_of(size_t side) const { return own_[side].back().var; }

  Substitution point(bool clamps) const {
    Substitution values;
    for (const size_t side : {kRows, kColumns})
      runs_[side].add_point(values, own_run_[side], lane_of(side), clamps);
    return values;
  }

  Exprs register_indices(size_t side, const Expr& slot) const {
    return joined({{slot}, point_of(own_[side])});
  }

  Stmt load(const Expr& stage, const Expr& step, const Expr& slot) const override {
    Stmts loads;
    for (const size_t side : {kRows, kColumns}) {
      for (size_t i = 0; i < operand_registers_[side].size(); ++i) {
        const SharedTile& from = tile_.operands[side][i];
        loads.push_back(wrap(
            own_[side], store(operand_registers_[side][i], register_indices(side, slot),
                              ir::load(from.buffer(), from.at(stage, position_[side], step)))));
      }
    }
    return sequence(loads);
  }

  Stmt update(const Expr& depth, const Expr& slot) const override {
    Stmt step = make<Combine>(sums_, subscripts_, step_.reducer, step_.values);
    for (const size_t side : {kRows, kColumns}) {
      for (size_t i = 0; i < operand_registers_[side].size(); ++i) {
        step = rewrite<ExprNode>(step, [&](const ExprNode& e) {
          return same(Expr(&e), tile_.product.operands[side][i].term)
                     ? ir::load(operand_registers_[side][i], register_indices(side, slot))
                     : nullptr;
        });
      }
    }
    const Runs steps(tile_.product.stage.reduction_loops(), 1);
    Substitution values = own_point();
    steps.add_point(values, depth, index_constant(0));
    step = at_each_point(substitute(step, values));
    // Past the end of the depth, a bilinear product reads zeros. Any other must skip the step.
    return tile_.product.is_bilinear() ? step : if_then(lt(depth, steps.count()), step);
  }

  const Combine& step_;
  std::vector<Runs> runs_;
  BySide<Expr> own_run_;               // The current run's number among all the runs of its side.
  BySide<Buffers> operand_registers_;  // Two slots of registers for each operand.
};

}  // namespace

std::unique_ptr<Team> team_of_plain_arithmetic(BlockTile tile) {
  return std::make_unique<PlainTeam>(std::move(tile));
}

}  // namespace tenloom::autoschedule
