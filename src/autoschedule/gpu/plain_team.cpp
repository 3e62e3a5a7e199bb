// Teams that have no matrix instruction. A thread's runs of rows and of columns lie apart, so that
// neighbours have neighbouring ones.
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
    threads_in_a_row_ = kScalarTeam[kColumns];
    const BySide<Expr> in_team{tile_.threads.var % kWarp / threads_in_a_row_,
                               tile_.threads.var % threads_in_a_row_};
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
        held_[side].push_back(new_registers(operand.buffer()->name + "_held",
                                            operand.buffer()->dtype,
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
      is_inside = is_inside & runs_[side].has_point(own_run_[side], own_[side][1].var);
    const Exprs totals =
        transformed(sums_, [&](const BufferRef& total) { return ir::load(total, subscripts_); });
    return at_each_point(if_then(is_inside, substitute(finish(totals), point(false))));
  }

 private:
  Substitution point(bool clamps) const {
    Substitution values;
    for (const size_t side : {kRows, kColumns})
      runs_[side].add_point(values, own_run_[side], own_[side][1].var, clamps);
    return values;
  }

  Exprs place(size_t side, const Expr& slot) const {
    return joined({{slot}, point_of(own_[side])});
  }

  Stmt load(const Expr& stage, const Expr& step, const Expr& slot) const override {
    Stmts loads;
    for (const size_t side : {kRows, kColumns}) {
      for (size_t i = 0; i < held_[side].size(); ++i) {
        const SharedTile& from = tile_.operands[side][i];
        loads.push_back(wrap(
            own_[side], store(held_[side][i], place(side, slot),
                              ir::load(from.buffer(), from.at(stage, position_[side], step)))));
      }
    }
    return sequence(loads);
  }

  Stmt update(const Expr& depth, const Expr& slot) const override {
    Stmt step = make<Combine>(sums_, subscripts_, step_.reducer, step_.values);
    for (const size_t side : {kRows, kColumns}) {
      for (size_t i = 0; i < held_[side].size(); ++i) {
        step = rewrite<ExprNode>(step, [&](const ExprNode& e) {
          return same(Expr(&e), tile_.product.operands[side][i].term)
                     ? ir::load(held_[side][i], place(side, slot))
                     : nullptr;
        });
      }
    }
    const Runs steps(tile_.product.stage.reduction_loops(), 1);
    Substitution values = own_point();
    steps.add_point(values, depth, index_constant(0));
    step = at_each_point(substitute(step, values));
    return tile_.product.is_bilinear() ? step : if_then(lt(depth, steps.count()), step);
  }

  const Combine& step_;
  std::vector<Runs> runs_;
  BySide<Expr> own_run_;  // Among all of its side.
  BySide<Buffers> held_;
};

}  // namespace

std::unique_ptr<Team> team_of_plain_arithmetic(BlockTile tile) {
  return std::make_unique<PlainTeam>(std::move(tile));
}

}  // namespace tenloom::autoschedule
