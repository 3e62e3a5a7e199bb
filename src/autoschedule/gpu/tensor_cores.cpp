// Teams that multiply with a matrix instruction. Every such instruction keeps its sums in
// fragments of 16 x 8 for each warp, of which a thread has two neighbours in each of two rows.
#include "arith/simplify.h"
#include "autoschedule/gpu/teams.h"
#include "graph/access.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/device_calls.h"
#include "runtime/gpu/device_code.h"

namespace tenloom::autoschedule {

using namespace ir;

namespace {

constexpr int64_t kFragmentRows = 16;
constexpr int64_t kFragmentColumns = 8;

Loop unrolled(const std::string& name, int64_t count) {
  return {make_var(name), index_constant(count), LoopKind::kUnrolled};
}

class MatrixTeam {
 public:
  explicit MatrixTeam(const TileWork& work)
      : work_(work),
        plan_(work.plan),
        instruction_(*plan_.instruction),
        lane_(work.threads.var % kWarp),
        rows_(unrolled("row", plan_.team_tile[kRows] / instruction_.rows())),
        columns_(unrolled("column", plan_.team_tile[kColumns] / kFragmentColumns)),
        half_(unrolled("half", 2)),
        pair_(unrolled("pair", 2)),
        own_{rows_, columns_, half_, pair_},
        sums_(make<Buffer>(work.product.stage.name + "_sum", instruction_.sum, extents_of(own_),
                           "local")) {}

  Stmt code() const {
    return allocate(
        {sums_}, sequence({wrap(own_, store(sums_, point_of(own_), constant(instruction_.sum, 0))),
                           allocate(work_.ring.buffers(),
                                    plan_.reads_shared() ? from_shared() : from_registers()),
                           write_out()}));
  }

 private:
  Expr row_number() const { return index_constant(instruction_.number()); }
  const SharedTile& tile(size_t side) const { return work_.ring.tiles(side)[0]; }
  Expr sums_at(const Expr& column) const {
    return element_address(sums_, {rows_.var, column, index_constant(0), index_constant(0)}, true);
  }

  Stmt from_registers() const {
    const Expr zero = index_constant(0);
    BySide<BufferRef> fragments;
    for (const size_t side : {kRows, kColumns}) {
      const std::array<int64_t, 3> shape{2, plan_.team_tile[side] / 16, 4};
      fragments[side] = make<Buffer>(tile(side).buffer()->name + "_held", kUInt32,
                                     transformed(shape, index_constant), "local");
    }
    const auto load_side = [&](size_t side, const Expr& stage, const Expr& step, const Expr& slot) {
      // The four matrices are two along the side by two along the depth. Those of the rows go along
      // the side first.
      const Loop square = unrolled("square", plan_.team_tile[side] / 16);
      const Expr first = lane_ / 8 % 2;
      const Expr second = lane_ / 16;
      const Expr position =
          work_.team_origin(side) + square.var * 16 + (side == kRows ? first : second) * 8;
      const Expr depth =
          step * plan_.step() + (side == kRows ? second : first) * (plan_.step() / 2);
      const bool is_transposed = !tile(side).lies_along_depth();
      const Expr line = is_transposed ? tile(side).address(stage, position, depth + lane_ % 8)
                                      : tile(side).address(stage, position + lane_ % 8, depth);
      return wrap({square}, device_statement(
                                DeviceOp::kLoadMatrices,
                                {element_address(fragments[side], {slot, square.var, zero}, true),
                                 line, index_constant(is_transposed)}));
    };
    return allocate(
        {fragments[kRows], fragments[kColumns]},
        work_.through_registers(
            [&](const Expr& stage, const Expr& step, const Expr& slot) {
              return sequence(
                  {load_side(kRows, stage, step, slot), load_side(kColumns, stage, step, slot)});
            },
            [&](const Expr& /*slab*/, const Expr& /*step*/, const Expr& slot) {
              return wrap(
                  {rows_, columns_},
                  device_statement(
                      DeviceOp::kMultiplyMatrices,
                      {row_number(), sums_at(columns_.var),
                       element_address(fragments[kRows], {slot, rows_.var, zero}, false),
                       element_address(fragments[kColumns],
                                       {slot, columns_.var / 2, columns_.var % 2 * 2}, false)}));
            }));
  }

  Stmt from_shared() const {
    const Ring& ring = work_.ring;
    const Loop slabs{make_var("slab"), ring.slabs()};
    const Loop steps = unrolled("step", plan_.slab / plan_.step());
    const Expr zero = index_constant(0);
    Exprs args{row_number(), sums_at(zero), index_constant(plan_.team_tile[kColumns])};
    for (const size_t side : {kRows, kColumns}) {
      const Expr position =
          work_.team_origin(side) + (side == kRows ? rows_.var * instruction_.rows() : zero);
      args.push_back(
          tile(side).address(ring.stage_of(slabs.var), position, steps.var * plan_.step()));
      args.push_back(index_constant(tile(side).lies_along_depth() ? 0 : tile(side).panel_bytes()));
    }
    const Expr ahead = slabs.var + plan_.lookahead();
    const auto await = [](int64_t pending) {
      return device_statement(DeviceOp::kAwaitProducts, {index_constant(pending)});
    };
    const Stmt slab = sequence(
        {ring.await(), device_statement(DeviceOp::kBeginProducts),
         wrap({steps, rows_}, device_statement(DeviceOp::kStartProduct, args)),
         device_statement(DeviceOp::kCommitProducts), ring.bring(ahead), await(plan_.in_flight())});
    return sequence({ring.fill(), wrap({slabs}, slab), await(0)});
  }

  /// The sums take the ring's place in shared memory, so that each thread can write whole vectors.
  Stmt write_out() const {
    const BufferRef all = make<Buffer>(
        sums_->name + "_shared", instruction_.sum,
        Exprs{index_constant(plan_.tile(kRows)), index_constant(plan_.pitch_of_sums())},
        std::string(kShared));
    const Expr warp = work_.threads.var % instruction_.threads / kWarp;
    const Exprs place{
        work_.team_origin(kRows) + rows_.var * instruction_.rows() + warp * kFragmentRows +
            half_.var * 8 + lane_ / 4,
        work_.team_origin(kColumns) + columns_.var * kFragmentColumns + lane_ % 4 * 2 + pair_.var};

    const Loops& columns = work_.product.loops[kColumns];
    const Stmt sample = work_.finish({work_.starts[0]});
    int64_t width =
        std::min<int64_t>(gpu::kVectorBytes / buffers_written(sample)[0]->dtype.bytes(), 8);
    while (!arith::can_prove(eq(nontrivial(columns).back().extent % width, 0))) width /= 2;
    const Runs runs(columns, width);
    const Runs lines(work_.product.loops[kRows], 1);
    const int64_t in_line = plan_.tile(kColumns) / width;
    const int64_t count = plan_.tile(kRows) * in_line;
    const Loop turn{make_var("turn"), index_constant(ceil_div(count, plan_.threads()))};
    const Loop lane = runs.new_lane();
    const Expr own = turn.var * plan_.threads() + work_.threads.var;
    const Expr line = work_.tiles[kRows] * plan_.tile(kRows) + own / in_line;
    const Expr run = work_.tiles[kColumns] * in_line + own % in_line;
    Substitution point;
    lines.add_point(point, line, index_constant(0));
    runs.add_point(point, run, lane.var);
    const Expr sum = load(all, {own / in_line, own % in_line * width + lane.var});
    const Expr is_inside =
        lt(own, count) & lines.has_point(line, index_constant(0)) & runs.has_point(run, lane.var);
    const Stmt barrier = device_statement(DeviceOp::kBarrier);
    const Expr start = work_.starts[0];
    const bool adds_nothing = same(start, constant(instruction_.sum, 0));
    return allocate(
        {all},
        sequence(
            {barrier, wrap(own_, store(all, place, load(sums_, point_of(own_)))), barrier,
             wrap({turn, lane},
                  if_then(is_inside,
                          substitute(work_.finish({adds_nothing ? sum : start + sum}), point)))}));
  }

  const TileWork& work_;
  const TilePlan& plan_;
  const MatrixInstruction& instruction_;
  Expr lane_;
  Loop rows_, columns_, half_, pair_;
  Loops own_;
  BufferRef sums_;
};

}  // namespace

Stmt with_matrix_instruction(const TileWork& work) { return MatrixTeam(work).code(); }

}  // namespace tenloom::autoschedule
