#include "autoschedule/gpu/map.h"

#include <algorithm>
#include <cmath>

#include "autoschedule/gpu/costs.h"
#include "autoschedule/gpu/threads.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "graph/run.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/loads.h"
#include "runtime/text.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;
using schedule::Schedule;

namespace {

constexpr int64_t kTileSide = 32;

/// The loads that are contiguous along `row`, and not along `column` as the result is.
Exprs transposed_loads(const Nest& stage, const VarRef& row, const VarRef& column) {
  Exprs loads = unconditional_loads(stage.body);
  std::erase_if(loads, [&](const Expr& read) {
    const Access access = reads_in(read, stage)[0];
    return !read.as<Load>() || !access.has_stride(row, 1) || access.is_dense_along(column) ||
           has(buffers_written(stage.body), read.as<Load>()->buffer);
  });
  return loads;
}

void offer_runs(const Nest& stage, const Gpu& gpu, std::vector<GpuMapPlan>& plans) {
  const AccessCosts costs(stage, innermost(stage.loops), nullptr);
  const double traffic = traffic_of({stage});
  // Small blocks and short runs spread a small job over the multiprocessors, but would slow down a
  // large one. So a stage with a symbolic size gets only the first, largest plan.
  const bool has_symbolic_size = !has_constant_extents(stage.loops);
  for (const int64_t width : {vector_width(stage.loops, stage.body), int64_t{1}}) {
    for (const int64_t threads : powers_of_two_up_to(block_size(gpu))) {
      const Launch launch{std::ceil(count_runs(stage.loops, width) / static_cast<double>(threads)),
                          threads, costs.of_run(width, std::min(threads, gpu.warp_size()), 1),
                          traffic};
      plans.push_back({threads, width, nullptr, launch.cycles(gpu)});
      if (has_symbolic_size) return;
      if (threads <= gpu.warp_size()) break;
    }
  }
}

void offer_tiles(const Nest& stage, const VarRef& row, const Gpu& gpu,
                 std::vector<GpuMapPlan>& plans) {
  const VarRef column = innermost(stage.loops);
  const Exprs loads = transposed_loads(stage, row, column);
  Launch launch{1, block_size(gpu), {}, traffic_of({stage})};
  Nest writing = stage;
  for (const Expr& read : loads) {
    launch.shared_bytes += static_cast<double>(kTileSide * (kTileSide + 1) * read->dtype.bytes());
    const Expr staged = make_var("staged", read->dtype);
    writing.body = rewrite<Load>(writing.body, [&](const Load& other) {
      return same(Expr(&other), read) ? staged : nullptr;
    });
  }
  if (loads.empty() || launch.threads < kTileSide ||
      launch.shared_bytes > static_cast<double>(gpu.shared_bytes))
    return;
  for (const Loop& loop : stage.loops)
    launch.blocks *= count_runs({loop}, loop.var == row || loop.var == column ? kTileSide : 1);
  // A transposed element is loaded, stored to shared memory, and loaded from there.
  const auto moves = static_cast<double>(3 * loads.size());
  ThreadWork point = AccessCosts(writing, column, nullptr).of_run(1, kTileSide, 1);
  point += {moves, moves, 0};
  launch.work =
      point.repeated(static_cast<double>(ceil_div(kTileSide * kTileSide, launch.threads)));
  launch.work.stall_cycles += kBarrierCycles;
  plans.push_back({launch.threads, 1, row, launch.cycles(gpu)});
}

/// Binds the block's last two loops, which are a square tile. A warp takes one row at a time.
///
///     for i in 32: for j in 32   ->   for y in threadIdx.y: for j in threadIdx.x: unrolled step
void bind_tile(Schedule& s, const std::string& block, int64_t threads) {
  const Vars tile = s.nest(block).innermost_loops(2);
  const VarRef& row = tile.front();
  const VarRef& column = tile.back();
  const auto [step, thread_row] = s.split(row, index_constant(threads / kTileSide));
  s.reorder({thread_row, column, step});
  s.bind(thread_row, "threadIdx.y");
  s.bind(column, "threadIdx.x");
  s.set_mode(step, LoopKind::kUnrolled);
}

void apply_tiles(const GpuMapPlan& plan, Schedule& s, const std::string& block) {
  const Loops loops = s.nest(block).loops;
  const auto [row_tiles, row] = s.split(plan.tile_row, index_constant(kTileSide));
  const auto [column_tiles, column] = s.split(innermost(loops), index_constant(kTileSide));
  const Vars tiles =
      joined({vars_except(loops, {plan.tile_row, innermost(loops)}), {row_tiles, column_tiles}});
  s.reorder(joined({tiles, {row, column}}));
  for (const Expr& read : transposed_loads(s.nest(block), row, column)) {
    const std::string copy = s.stage(block, read, row, "shared", row);
    // One element of padding in each row spreads a column over all banks, which avoids conflicts.
    s.pad_lines(buffers_written(s.find_block(copy))[0], 1);
    bind_tile(s, copy, plan.threads);
  }
  bind_tile(s, block, plan.threads);
  s.bind(s.fuse(tiles), "blockIdx.x");
}

}  // namespace

GpuMapPlan plan_gpu_map(const Nest& stage, const Gpu& gpu) {
  std::vector<GpuMapPlan> plans;
  offer_runs(stage, gpu, plans);
  // A load cannot move into a tile's copy if it has a run-time check or uses a Let's variable.
  if (!has_runtime_check(stage.body) && !contains<Let>(stage.body)) {
    for (const VarRef& row : vars_except(nontrivial(stage.loops), {innermost(stage.loops)}))
      offer_tiles(stage, row, gpu, plans);
  }
  return std::ranges::min(plans, {}, &GpuMapPlan::cycles);
}

std::string explain(const GpuMapPlan& plan, const Nest& stage) {
  if (plan.tile_row) {
    return concat(stage.name, " is a map, through transposed tiles of ", kTileSide, " x ",
                  kTileSide, " in shared memory.");
  }
  return concat(stage.name, " is a map, with a run of ", plan.width, " for each of a block's ",
                plan.threads, " threads.");
}

void apply(const GpuMapPlan& plan, Schedule& s, const std::string& block) {
  if (plan.tile_row) return apply_tiles(plan, s, block);
  const VarRef run = fuse_into_runs(s, s.nest(block).loops, plan.width);
  bind_to_blocks(s, run, plan.threads);
}

}  // namespace tenloom::autoschedule
