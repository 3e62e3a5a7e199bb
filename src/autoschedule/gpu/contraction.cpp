// Contractions, as products of matrices whose rows, columns and depth are each any set of loops.
//
//     for each batch and tile of the result, in a block of threads:
//       for each slab of depth:
//         move the slab's operands from registers to shared memory
//         start to load the next slab's into the registers
//         for each step of the slab: update each thread's own tile     (stays in registers)
//       write the tiles out, through the epilogue
#include <algorithm>
#include <cmath>

#include "arith/simplify.h"
#include "autoschedule/contraction.h"
#include "autoschedule/gpu/gpu.h"
#include "autoschedule/stage.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "runtime/text.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;

namespace {

constexpr int64_t kVector = 4;

struct Tiling {
  Operands operands;
  Loops batches, rows, columns;
  int64_t side = 0;  // A block's threads are a square.
  int64_t own_rows = 0, own_columns = 0, slab = 0;
};

/// A row of a slab is a little longer than the tile, so that a column lies in several banks.
int64_t pitch_of(int64_t length) { return length + kVector; }

bool sort_loops(const Nest& stage, const Loop& column, const Loop& row, Tiling& tiling) {
  tiling = {operands_of(stage, column.var, row.var), {}, {}, {}};
  for (const Loop& loop : stage.spatial_loops()) {
    const auto is_in = [&](const Exprs& side) {
      return std::ranges::any_of(side, [&](const Expr& e) { return uses(e, loop.var); });
    };
    const bool in_rows = is_in(tiling.operands.rows);
    (in_rows == is_in(tiling.operands.columns) ? tiling.batches
     : in_rows                                 ? tiling.rows
                                               : tiling.columns)
        .push_back(loop);
  }
  return !tiling.operands.rows.empty() && !tiling.operands.columns.empty();
}

std::optional<Tiling> plan_tiling(const Nest& stage, const Gpu& gpu) {
  constexpr double kFewest = 8;  // Rows, columns or steps.
  constexpr double kBlocksToFill = 128;
  const auto* step = stage.body.as<Combine>();
  const Loops spatial = nontrivial(stage.spatial_loops());
  if (!step || !is_usual(stage) || !stage.is_rectangular() || spatial.size() < 2 ||
      gpu.max_threads < 64 || contains<StringImm>(stage.body))
    return std::nullopt;
  Tiling tiling;
  if (std::none_of(spatial.rbegin() + 1, spatial.rend(),
                   [&](const Loop& row) { return sort_loops(stage, spatial.back(), row, tiling); }))
    return std::nullopt;
  const double rows = volume(extents_of(tiling.rows));
  const double columns = volume(extents_of(tiling.columns));
  if (std::min({rows, columns, 2 * volume(extents_of(stage.reduction_loops()))}) < kFewest)
    return std::nullopt;

  tiling.side = gpu.max_threads >= 256 ? 16 : 8;
  const auto tiles = [&](double extent, int64_t own) {
    return std::ceil(extent / static_cast<double>(own * tiling.side));
  };
  const int64_t most =
      widest_element(stage.body) <= 4 && step->values.size() == 1 ? 2 * kVector : kVector;
  const auto fitting = [&](double extent) {
    return lanes_for(index_constant(static_cast<int64_t>(std::min(tiles(extent, 1), 64.0))),
                     static_cast<int>(most));
  };
  tiling.own_rows = fitting(rows);
  tiling.own_columns = fitting(columns);
  while (tiling.own_rows * tiling.own_columns > kVector &&
         volume(extents_of(tiling.batches)) * tiles(rows, tiling.own_rows) *
                 tiles(columns, tiling.own_columns) <
             kBlocksToFill) {
    (tiling.own_rows >= tiling.own_columns ? tiling.own_rows : tiling.own_columns) /= 2;
  }
  int64_t step_bytes = 0;
  for (const Expr& operand : tiling.operands.rows)
    step_bytes += pitch_of(tiling.own_rows * tiling.side) * operand->dtype.bytes();
  for (const Expr& operand : tiling.operands.columns)
    step_bytes += pitch_of(tiling.own_columns * tiling.side) * operand->dtype.bytes();
  for (tiling.slab = 16; tiling.slab >= kVector; tiling.slab /= 2) {
    if (step_bytes * tiling.slab + 256 <= gpu.shared_bytes) return tiling;
  }
  return std::nullopt;
}

class Tiler {
 public:
  Tiler(const Nest& stage, const Tiling& tiling)
      : stage_(stage),
        tiling_(tiling),
        step_(*stage.body.as<Combine>()),
        batches_(tiling.batches, 1),
        depth_(stage.reduction_loops(), 1),
        rows_(side_of(tiling.rows, tiling.own_rows, "row")),
        columns_(side_of(tiling.columns, tiling.own_columns, "column")),
        blocks_(thread_loop("blockIdx.x",
                            arith::simplify(batches_.count() * rows_.tiles * columns_.tiles))),
        threads_(thread_loop("threadIdx.x", index_constant(tiling.side * tiling.side))) {
    const auto divided = [](const Expr& a, const Expr& b) { return a / max(b, 1); };
    columns_.tile = blocks_.var % max(columns_.tiles, 1);
    rows_.tile = divided(blocks_.var, columns_.tiles) % max(rows_.tiles, 1);
    batches_.add_point(batch_, divided(divided(blocks_.var, columns_.tiles), rows_.tiles),
                       index_constant(0));
    columns_.thread = threads_.var % tiling.side;
    rows_.thread = threads_.var / tiling.side;
  }

  Stmt run(const Stmt& epilogue) {
    const Loop slabs{make_var("slab"), arith::simplify(ceil_div(depth_.count(), tiling_.slab))};
    const VarRef step = make_var("step");
    Exprs values = step_.values;
    for (const Expr& operand : tiling_.operands.rows)
      share(operand, rows_, slabs.var, step, values);
    for (const Expr& operand : tiling_.operands.columns)
      share(operand, columns_, slabs.var, step, values);

    const Loops own{rows_.run, rows_.lane, columns_.run, columns_.lane};
    const Exprs place = point_of(joined({{threads_}, own}));
    const Buffers sums = transformed(step_.buffers, [&](const BufferRef& b) {
      return buffer(b->name + "_sum", b->dtype, extents_of(joined({{threads_}, own})), "local");
    });
    Stmts start;
    Stmts finish;
    for (size_t i = 0; i < sums.size(); ++i) {
      start.push_back(
          store(sums[i], place,
                substitute(statements_of(stage_.init)[i].as<Store>()->value, own_point(true))));
      finish.push_back(store(step_.buffers[i], step_.indices, load(sums[i], place)));
    }
    if (epilogue)
      finish = {rewrite<Load>(epilogue, [&](const Load& read) {
        return read.buffer == step_.buffers[0] ? load(sums[0], place) : nullptr;
      })};

    Substitution point = own_point(true);
    depth_.add_point(point, slabs.var * tiling_.slab + step, index_constant(0));
    const Stmt update =
        wrap(own, substitute(make<Combine>(sums, place, step_.reducer, values), point));
    const Expr left = depth_.count() - slabs.var * tiling_.slab;
    const Stmt updates =
        if_then(le(tiling_.slab, left),
                wrap({{step, index_constant(tiling_.slab), LoopKind::kUnrolled}}, update),
                wrap({{step, left}}, update));
    const auto fetch = [&](const Expr& slab) {
      return in_threads(
          if_then(lt(slab, slabs.extent), substitute(sequence(fetches_), {{slabs.var, slab}})));
    };
    const Expr is_inside = rows_.runs.has_point(rows_.own_run(), rows_.lane.var) &
                           columns_.runs.has_point(columns_.own_run(), columns_.lane.var);
    const Stmt body = sequence(
        {in_threads(wrap(own, sequence(start))), fetch(index_constant(0)),
         wrap({slabs},
              sequence({in_threads(sequence(moves_)), fetch(slabs.var + 1), in_threads(updates)})),
         in_threads(
             wrap(own, if_then(is_inside, substitute(sequence(finish), own_point(false)))))});
    return wrap({blocks_}, allocate(buffers_, body));
  }

 private:
  /// The rows or the columns. A thread's runs lie apart, so that neighbours have neighbouring ones.
  struct Side {
    Loops loops;
    Runs runs;
    int64_t length;  // Of a tile.
    Loop run, lane;  // Over a thread's own.
    Expr tiles, tile, thread;

    Expr run_in_tile() const { return run.var * (length / (run.extent * lane.extent)) + thread; }
    Expr own_run() const { return tile * (length / lane.extent) + run_in_tile(); }
  };

  Side side_of(const Loops& loops, int64_t own, const std::string& name) const {
    const int64_t width = std::min(own, kVector);
    const Runs runs(loops, width);
    const int64_t length = own * tiling_.side;
    return {loops,           runs,
            length,          {make_var(name), index_constant(own / width), LoopKind::kUnrolled},
            runs.new_lane(), arith::simplify(ceil_div(runs.count(), length / width)),
            nullptr,         nullptr};
  }

  Substitution own_point(bool clamps) const {
    Substitution point = batch_;
    for (const Side* side : {&rows_, &columns_})
      side->runs.add_point(point, side->own_run(), side->lane.var, clamps);
    return point;
  }

  Stmt in_threads(const Stmt& body) const { return wrap({threads_}, body); }

  BufferRef buffer(const std::string& name, DType dtype, const Exprs& shape, const char* scope) {
    return buffers_.emplace_back(make<Buffer>(name, dtype, shape, scope));
  }

  /// Makes `values` read the operand from shared memory. Past an edge, that repeats the last point.
  void share(const Expr& operand, const Side& side, const VarRef& slab, const VarRef& step,
             Exprs& values) {
    const Loops steps = nontrivial(stage_.reduction_loops());
    const bool along_depth =
        !steps.empty() && reads_in(operand, stage_)[0].has_stride(steps.back().var, 1);
    const int64_t thread_count = tiling_.side * tiling_.side;
    const int64_t width =
        std::clamp<int64_t>(side.length * tiling_.slab / thread_count, 1, kVector);
    const Runs across(side.loops, along_depth ? 1 : width);
    const Runs down(stage_.reduction_loops(), along_depth ? width : 1);
    const int64_t count = side.length * tiling_.slab / width;
    const Loop turn{make_var("turn"), index_constant(ceil_div(count, thread_count)),
                    LoopKind::kUnrolled};
    const Loop lane = (along_depth ? down : across).new_lane();
    const Expr run = turn.var * thread_count + threads_.var;
    const int64_t in_line = (along_depth ? tiling_.slab : side.length) / width;
    const Expr fast = run % in_line;
    const Expr slow = run / in_line;
    const Expr zero = index_constant(0);
    Substitution point = batch_;
    across.add_point(point,
                     along_depth ? side.tile * side.length + slow : side.tile * in_line + fast,
                     along_depth ? zero : lane.var, true);
    down.add_point(point, along_depth ? slab * in_line + fast : slab * tiling_.slab + slow,
                   along_depth ? lane.var : zero, true);

    const std::string name = buffers_read(operand)[0]->name;
    const BufferRef next = buffer(name + "_next", operand->dtype,
                                  {threads_.extent, turn.extent, lane.extent}, "local");
    const BufferRef shared =
        buffer(name + "_shared", operand->dtype,
               {index_constant(tiling_.slab), index_constant(pitch_of(side.length))}, "shared");
    const Exprs own{threads_.var, turn.var, lane.var};
    const Expr in_run = fast * width + lane.var;
    const auto each = [&](const Stmt& body) {
      return wrap({turn, lane}, if_then(lt(run, count), body));
    };
    fetches_.push_back(each(store(next, own, substitute(operand, point))));
    moves_.push_back(each(
        store(shared, along_depth ? Exprs{in_run, slow} : Exprs{slow, in_run}, load(next, own))));
    const Expr element =
        load(shared, {step, side.run_in_tile() * side.lane.extent + side.lane.var});
    for (Expr& value : values)
      value = rewrite<ExprNode>(
          value, [&](const ExprNode& e) { return same(Expr(&e), operand) ? element : nullptr; });
  }

  const Nest& stage_;
  const Tiling& tiling_;
  const Combine& step_;
  Runs batches_, depth_;
  Side rows_, columns_;
  Loop blocks_, threads_;
  Substitution batch_;
  Buffers buffers_;
  Stmts fetches_, moves_;
};

}  // namespace

bool is_gpu_contraction(const Nest& stage, const Gpu& gpu) {
  return plan_tiling(stage, gpu).has_value();
}

Stmt gpu_contraction(const Nest& stage, const Stmt& epilogue, const Gpu& gpu, Notes* notes) {
  const auto tiling = plan_tiling(stage, gpu);
  if (!tiling) return nullptr;
  if (notes) {
    notes->push_back(
        concat(stage.name, " is a contraction, in tiles of ", tiling->own_rows * tiling->side,
               " x ", tiling->own_columns * tiling->side, " with ", tiling->slab,
               " steps in shared memory, and ", tiling->own_rows, " x ", tiling->own_columns,
               " for each thread", epilogue ? ", with its epilogue." : "."));
  }
  return Tiler(stage, *tiling).run(epilogue);
}

}  // namespace tenloom::autoschedule
