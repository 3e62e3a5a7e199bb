// Teams that multiply on tensor cores: a warp with `mma.sync`, or four warps with `wgmma`. Both
// keep each warp's accumulators in fragments of 16 x 8. Of a fragment, a thread has two adjacent
// columns (`pair`) in each of two rows that are eight apart (`half`).
#include "autoschedule/gpu/teams.h"
#include "autoschedule/gpu/threads.h"
#include "ir/attributes.h"
#include "ir/device_calls.h"
#include "runtime/gpu/device_code.h"

namespace tenloom::autoschedule {

using namespace ir;

namespace {

constexpr int64_t kFragmentRows = 16;
constexpr int64_t kFragmentColumns = 8;

class MatrixTeam final : public Team {
 public:
  explicit MatrixTeam(BlockTile tile)
      : Team(std::move(tile)),
        plan_(tile_.plan),
        instruction_(*plan_.instruction),
        lane_(tile_.threads.var % kWarp),
        rows_(unrolled("row", plan_.team_tile[kRows] / instruction_.rows())),
        columns_(unrolled("column", plan_.team_tile[kColumns] / kFragmentColumns)) {
    const Loop half = unrolled("half", 2);
    const Loop pair = unrolled("pair", 2);
    const Expr warp = tile_.threads.var % instruction_.threads / kWarp;
    threads_per_row_ = 4;
    own_ = {Loops{rows_, half}, Loops{columns_, pair}};
    position_ = {tile_.team_origin(kRows) + rows_.var * instruction_.rows() + warp * kFragmentRows +
                     half.var * 8 + lane_ / threads_per_row_,
                 tile_.team_origin(kColumns) + columns_.var * kFragmentColumns +
                     lane_ % threads_per_row_ * 2 + pair.var};
    const Loops all{rows_, columns_, half, pair};
    subscripts_ = point_of(all);
    sums_ = {new_registers(tile_.product.stage.name + "_sum", instruction_.sum, extents_of(all))};
    if (plan_.reads_shared()) return;
    for (const size_t side : {kRows, kColumns}) {
      // There are two slots. In each, a thread has four words for every 16 rows or columns.
      const std::array<int64_t, 3> shape{2, plan_.team_tile[side] / 16, 4};
      fragments_[side] = new_registers(operand(side).buffer()->name + "_held", kUInt32,
                                       transformed(shape, index_constant));
    }
  }

  /// `wgmma` reads shared memory itself, and the copy of a later slab starts while it runs.
  Stmt multiply(const Ring& ring, const Expr& first_slab) const override {
    if (!plan_.reads_shared()) return Team::multiply(ring, first_slab);
    const Loop slabs{make_var("slab"), ring.slabs()};
    const Loop steps = unrolled("step", plan_.slab / plan_.step());
    const Expr zero = index_constant(0);
    Exprs args{index_constant(instruction_.number()), sums_at(zero),
               index_constant(plan_.team_tile[kColumns])};
    for (const size_t side : {kRows, kColumns}) {
      const Expr position =
          tile_.team_origin(side) + (side == kRows ? rows_.var * instruction_.rows() : zero);
      args.push_back(
          operand(side).address(ring.stage_of(slabs.var), position, steps.var * plan_.step()));
      args.push_back(
          index_constant(operand(side).lies_along_depth() ? 0 : operand(side).panel_bytes()));
    }
    const auto await = [](int64_t pending) {
      return device_statement(DeviceOp::kAwaitProducts, {index_constant(pending)});
    };
    const Stmt slab =
        sequence({ring.await(), device_statement(DeviceOp::kBeginProducts),
                  wrap({steps, rows_}, device_statement(DeviceOp::kStartProduct, args)),
                  device_statement(DeviceOp::kCommitProducts),
                  ring.copy_slab(slabs.var + plan_.lookahead()), await(plan_.in_flight())});
    return sequence({ring.fill(), wrap({slabs}, slab), await(0)});
  }

  /// The sums go through shared memory, so that each thread can write whole vectors.
  Stmt write_out(Finish finish) const override {
    const BufferRef all = make<Buffer>(
        sums_[0]->name + "_shared", instruction_.sum,
        Exprs{index_constant(plan_.tile(kRows)), index_constant(plan_.pitch_of_sums())},
        std::string(kShared));
    const Loops& columns = tile_.product.loops[kColumns];
    const int64_t max_width = std::min<int64_t>(
        gpu::kVectorBytes / buffers_written(finish({sum()}))[0]->dtype.bytes(), 8);
    const int64_t width = width_that_divides(columns, max_width);
    const Runs runs(columns, width);
    const Runs lines(tile_.product.loops[kRows], 1);
    const int64_t runs_per_line = plan_.tile(kColumns) / width;
    const int64_t count = plan_.tile(kRows) * runs_per_line;
    const Loop iteration{make_var("turn"), index_constant(ceil_div(count, plan_.threads()))};
    const Loop lane = runs.new_lane();
    const Expr run_in_tile = iteration.var * plan_.threads() + tile_.threads.var;
    const Expr line = tile_.number[kRows] * plan_.tile(kRows) + run_in_tile / runs_per_line;
    const Expr run = tile_.number[kColumns] * runs_per_line + run_in_tile % runs_per_line;
    Substitution point;
    lines.add_point(point, line, index_constant(0));
    runs.add_point(point, run, lane.var);
    const Expr total = ir::load(
        all, {run_in_tile / runs_per_line, run_in_tile % runs_per_line * width + lane.var});
    const Expr is_inside = lt(run_in_tile, count) & lines.has_point(line, index_constant(0)) &
                           runs.has_point(run, lane.var);
    const Stmt barrier = device_statement(DeviceOp::kBarrier);
    return allocate(
        {all},
        sequence(
            {barrier, at_each_point(store(all, {position_[kRows], position_[kColumns]}, sum())),
             barrier,
             wrap({iteration, lane}, if_then(is_inside, substitute(finish({total}), point)))}));
  }

 private:
  const SharedTile& operand(size_t side) const { return tile_.operands[side][0]; }

  Expr sums_at(const Expr& column) const {
    return element_address(sums_[0], {rows_.var, column, index_constant(0), index_constant(0)},
                           true);
  }

  Stmt load(const Expr& stage, const Expr& step, const Expr& slot) const override {
    // One `ldmatrix` loads four matrices: two along the side by two along the depth. For the rows
    // the side varies fastest among them, and for the columns the depth does.
    const BySide<Expr> side_half{lane_ / 8 % 2, lane_ / 16};
    Stmts loads;
    for (const size_t side : {kRows, kColumns}) {
      const Loop square = unrolled("square", plan_.team_tile[side] / 16);
      const Expr position = tile_.team_origin(side) + square.var * 16 + side_half[side] * 8;
      const Expr depth = step * plan_.step() + side_half[other_side(side)] * (plan_.step() / 2);
      const bool is_transposed = !operand(side).lies_along_depth();
      const Expr line = is_transposed ? operand(side).address(stage, position, depth + lane_ % 8)
                                      : operand(side).address(stage, position + lane_ % 8, depth);
      const Expr words =
          element_address(fragments_[side], {slot, square.var, index_constant(0)}, true);
      loads.push_back(
          wrap({square}, device_statement(DeviceOp::kLoadMatrices,
                                          {words, line, index_constant(is_transposed ? 1 : 0)})));
    }
    return sequence(loads);
  }

  Stmt update(const Expr& /*depth*/, const Expr& slot) const override {
    const Expr a = element_address(fragments_[kRows], {slot, rows_.var, index_constant(0)}, false);
    const Expr b = element_address(fragments_[kColumns],
                                   {slot, columns_.var / 2, columns_.var % 2 * 2}, false);
    return wrap({rows_, columns_}, device_statement(DeviceOp::kMultiplyMatrices,
                                                    {index_constant(instruction_.number()),
                                                     sums_at(columns_.var), a, b}));
  }

  const TilePlan& plan_;
  const MatrixInstruction& instruction_;
  Expr lane_;
  Loop rows_, columns_;  // The loops over the instructions that cover the team's tile.
  BySide<BufferRef> fragments_;
};

}  // namespace

std::unique_ptr<Team> team_of_matrix_instruction(BlockTile tile) {
  return std::make_unique<MatrixTeam>(std::move(tile));
}

}  // namespace tenloom::autoschedule
