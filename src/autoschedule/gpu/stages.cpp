// Which strategy each stage gets on a GPU.
#include <algorithm>
#include <bit>

#include "arith/simplify.h"
#include "autoschedule/gpu/attention.h"
#include "autoschedule/gpu/gpu.h"
#include "autoschedule/gpu/tile_plan.h"
#include "autoschedule/stage.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/loads.h"
#include "runtime/text.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;

namespace {

/// A square tile goes through shared memory, so that both its reads and its writes are in runs.
Stmt transposing(const Nest& stage, const Gpu& gpu) {
  constexpr int64_t kSide = 32;
  const Loops loops = nontrivial(stage.loops);
  if (loops.size() < 2 || block_size(gpu) < kSide || contains<StringImm>(stage.body) ||
      contains<Let>(stage.body))
    return nullptr;
  const Loop& column = loops.back();
  Expr turned;
  Loop row;
  for (const Expr& read : unconditional_loads(stage.body)) {
    const Access access = reads_in(read, stage)[0];
    const auto dense = std::ranges::find_if(
        loops, [&](const Loop& loop) { return access.has_stride(loop.var, 1); });
    if (dense != loops.end() && !access.is_dense_along(column.var) &&
        !has(buffers_written(stage.body), read.as<Load>()->buffer))
      std::tie(turned, row) = std::pair(read, *dense);
  }
  if (!turned || std::min(estimate(row.extent), estimate(column.extent)) < kSide / 2 ||
      kSide * (kSide + 1) * turned->dtype.bytes() > gpu.shared_bytes)
    return nullptr;

  Loops tiles = stage.loops;
  for (const Loop& loop : {row, column})
    tiles[stage.position(loop.var)] = {copy_var(loop.var, "_tile"),
                                       arith::simplify(ceil_div(loop.extent, kSide))};
  const Runs places(tiles, 1);
  const Loop blocks = thread_loop("blockIdx.x", places.count());
  const Loop across = thread_loop("threadIdx.x", index_constant(kSide));
  const Loop down = thread_loop("threadIdx.y", index_constant(block_size(gpu) / kSide));
  const Loop turn{make_var("turn"), kSide / down.extent, LoopKind::kUnrolled};
  const Expr slow = turn.var * down.extent + down.var;
  const BufferRef tile =
      make<Buffer>(stage.name + "_tile", turned->dtype,
                   Exprs{index_constant(kSide), index_constant(kSide + 1)}, "shared");
  const auto each = [&](const Expr& in_rows, const Expr& in_columns, const Stmt& body) {
    const Stmt inside = if_then(lt(row.var, row.extent) & lt(column.var, column.extent), body);
    return wrap({down, across, turn},
                substitute(inside, {{row.var, tiles[stage.position(row.var)].var * kSide + in_rows},
                                    {column.var,
                                     tiles[stage.position(column.var)].var * kSide + in_columns}}));
  };
  const Stmt write = rewrite<Load>(stage.body, [&](const Load& read) {
    return same(Expr(&read), turned) ? load(tile, {across.var, slow}) : nullptr;
  });
  return wrap(
      {blocks},
      places.at(blocks.var,
                allocate({tile},
                         sequence({each(across.var, slow, store(tile, {slow, across.var}, turned)),
                                   each(slow, across.var, write)}))));
}

Stmt as_tiles(Group& group, const Gpu& gpu, Notes* notes) {
  Nest stage = as_contraction(group.last());
  if (!MatrixProduct::of(stage, nullptr)) return nullptr;
  const auto epilogue = plain_epilogue(group, stage);
  Stmt ending = epilogue ? epilogue->code : nullptr;
  merge_neighbours(stage, ending);
  const auto product = MatrixProduct::of(stage, ending);
  const auto planned = product ? plan_tiles(*product, gpu) : std::nullopt;
  if (!planned) return nullptr;
  if (epilogue) group.take(*epilogue);
  if (notes) notes->push_back(explain(*planned));
  return apply(*planned, gpu);
}

Stmt alone(const Nest& stage, const Gpu& gpu, Notes* notes) {
  const auto note = [&](std::string_view text) {
    if (notes) notes->push_back(concat(stage.name, text));
  };
  const Loops spatial = stage.spatial_loops();
  const auto is_fixed = [&](const Loop& loop) {
    return !loop.extent->is_volatile && !uses_any(loop.extent, stage.loops);
  };
  if (!is_usual(stage) || !std::ranges::all_of(spatial, is_fixed)) {
    note(" fits no strategy, and runs as written, on threads.");
    return bind_outer_loops(stage.to_stmt(), gpu);
  }
  if (!stage.reduction.empty()) return gpu_reduction(stage, gpu, notes);
  const Stmt tiled = transposing(stage, gpu);
  note(tiled ? " is a map, through transposed tiles in shared memory." : " is a map.");
  return tiled ? tiled : on_threads(spatial, stage.body, gpu, true);
}

}  // namespace

Stmt schedule_for_gpu(const Run& run, const Machine& machine, const Gpu& gpu, Notes* notes) {
  const auto by_itself = [&](const Nest& stage) { return alone(stage, gpu, notes); };
  Grouper grouper(run);
  grouper.offer_from_first([&](Group& group) {
    const Stmt sweep = as_sweep(group.last(), machine, notes, by_itself);
    return sweep ? bind_outer_loops(sweep, gpu) : nullptr;
  });
  grouper.offer_from_last([&](Group& group) { return gpu_attention(group, gpu, notes); });
  grouper.offer_from_first([&](Group& group) { return as_tiles(group, gpu, notes); });
  grouper.offer_from_last([&](Group& group) { return gpu_rows(group, gpu, notes); });
  grouper.offer_from_first([&](Group& group) { return by_itself(group.last()); });
  return grouper.code();
}

}  // namespace tenloom::autoschedule
