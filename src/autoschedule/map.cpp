#include "autoschedule/map.h"

#include <algorithm>
#include <bit>

#include "arith/simplify.h"
#include "autoschedule/steps.h"
#include "autoschedule/unswitching.h"
#include "graph/access.h"
#include "graph/fallbacks.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "ir/work.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

/// The elements of a row that one task of a transpose writes.
constexpr int64_t kTransposedRun = 256;

/// How many vectors to interleave. A math function is a long chain of dependent operations, which
/// leaves the arithmetic units idle unless several run side by side.
int vectors_side_by_side(const schedule::Nest& nest, const Loop& along, int lanes,
                         const Machine& machine) {
  // Unless the count divides a row's vectors, the row must have this many times the count.
  constexpr int64_t kVectorsForEachOfTail = 8;
  constexpr int kFewOperations = 64;  // A body with this many or more is not interleaved.
  int operations = 0;
  for_each<ExprNode>(nest.body,
                     [&](const ExprNode& e) { operations += e.dtype.is_index() ? 0 : 1; });
  bool is_long = false;
  for_each<Call>(nest.body, [&](const Call& e) { is_long |= has_vector_form(e.op, e.dtype); });
  const int64_t vectors = ceil_div(estimate(along.extent), lanes);
  int count = is_long && operations < kFewOperations ? machine.vector_registers / 8 : 1;
  while (count > 1 && !is_int(ceil_div(along.extent, lanes) % count, 0) &&
         vectors < kVectorsForEachOfTail * count)
    count /= 2;
  return count;
}

/// Whether a row should end in a whole vector that overlaps its neighbour. A masked access that the
/// CPU lacks is an access for each lane, which in a short row costs more than all the rest.
bool avoids_masks(const schedule::Nest& nest, const Loop& along, const Machine& machine) {
  const Buffers results = buffers_written(nest.body);
  const auto is_result = [&](const BufferRef& buffer) { return has(results, buffer); };
  const auto lacks_masks = [&](const BufferRef& b) { return !machine.masks_loads_of(b->dtype); };
  bool needs_them = std::ranges::any_of(results, lacks_masks);
  for_each<Load>(nest.body, [&](const Load& read) {
    needs_them |= lacks_masks(read.buffer) && uses(&read, along.var);
  });
  return needs_them && !along.extent->is_volatile && !nest.body->has_effects &&
         !contains<Combine>(nest.body) &&
         std::ranges::none_of(buffers_read(nest.code()), is_result);
}

}  // namespace

MapPlan plan_map(const schedule::Nest& nest, const Machine& machine) {
  constexpr int64_t kCyclesPerRun = 2048;   // The work in each task of a long row.
  constexpr int64_t kVectorsOfLongRow = 6;  // Then two thirds of them touch no edge.
  const Loops loops = nontrivial(nest.loops);
  if (loops.empty()) return {};
  MapPlan plan;
  const Access write = write_in(nest.body, nest);
  const auto dense =
      std::ranges::find_if(loops, [&](const Loop& loop) { return write.has_stride(loop.var, 1); });
  const Loop& along = dense == loops.end() ? loops.back() : *dense;
  plan.lane_loop = along.var;
  plan.lanes = lanes_for(along.extent, machine.lanes(widest_element(nest.body)));
  const int64_t cycles = operation_cycles(nest.body, plan.lanes);
  int64_t shuffles = 0;
  for (const Access& read : reads_in(without_fallbacks(nest.body), nest)) {
    if (read.is_nearly_dense_along(plan.lane_loop)) continue;
    const auto dense_loop = std::find_if(loops.rbegin(), loops.rend(),
                                         [&](const Loop& l) { return read.has_stride(l.var, 1); });
    if (dense_loop != loops.rend()) plan.tile_loop = dense_loop->var;
    // A gather takes an operation for each lane, and a square transpose a round of shuffles for
    // each halving of its side.
    shuffles += dense_loop == loops.rend() ? plan.lanes : std::bit_width<unsigned>(plan.lanes);
  }
  const int64_t extent = estimate(along.extent);
  plan.cycles = volume(extents_of(loops)) / static_cast<double>(extent) *
                static_cast<double>(ceil_div(extent, plan.lanes) * (cycles + shuffles)) /
                machine.arithmetic_units;
  if (!plan.tile_loop) {
    const int vectors = vectors_side_by_side(nest, along, plan.lanes, machine);
    plan.lanes *= vectors;
    if (avoids_masks(nest, along, machine)) {
      if (is_constant(along.extent) && extent > 0)
        plan.lanes =
            static_cast<int>(std::bit_floor<uint64_t>(std::min<int64_t>(plan.lanes, extent)));
      plan.shifts_last_vector = !is_int(along.extent % plan.lanes, 0);
    }
    plan.has_long_rows = estimate(along.extent) >= kVectorsOfLongRow * plan.lanes;
    plan.vectors_per_task = std::max<int64_t>(kCyclesPerRun / cycles / vectors, 4);
  } else {
    plan.lanes = std::min(plan.lanes, kMaxTransposed);
    plan.vectors_per_task = kTransposedRun / plan.lanes;
    constexpr int64_t kFollowedStreams = 16;  // The streams that a hardware prefetcher follows.
    plan.prefetches =
        estimate(product(extents_of(loops))) * widest_element(nest.body) > machine.l2_bytes &&
        estimate(nest.extent(plan.tile_loop)) >= kTransposedRun / 4 && extent > kFollowedStreams;
    plan.has_long_rows = extent >= kTransposedRun / 4;
  }
  return plan;
}

void apply(const MapPlan& plan, schedule::Schedule& s, const std::string& block) {
  if (!plan.lane_loop) return;
  Vars outer = vars_except(s.nest(block).loops, {plan.lane_loop, plan.tile_loop});
  const Expr row_length = s.extent(plan.lane_loop);
  const auto [vectors, lane] = s.split(plan.lane_loop, index_constant(plan.lanes));
  Expr vector = vectors;
  Vars inner{vectors};
  if (plan.tile_loop) {
    const auto [tiles, within] = s.split(plan.tile_loop, index_constant(plan.lanes));
    outer.push_back(tiles);
    inner.push_back(within);
  }
  const VarRef tiles = plan.tile_loop ? outer.back() : nullptr;
  if (!arith::can_prove(le(s.extent(vectors), plan.vectors_per_task))) {
    const auto [runs, within] = s.split(vectors, index_constant(plan.vectors_per_task));
    outer.push_back(runs);
    inner[0] = within;
    vector = runs * plan.vectors_per_task + within;
  }
  const VarRef step = inner[0];
  if (plan.prefetches && plan.has_long_rows) {
    // Tiles are grouped in square blocks, so that both input and output stay within a few pages.
    const auto [blocks, within] = s.split(tiles, index_constant(plan.vectors_per_task));
    std::ranges::replace(outer, tiles, blocks);
    inner.insert(inner.begin(), within);
  }
  s.reorder(joined({outer, inner, {lane}}));
  s.set_mode(lane, LoopKind::kVectorized);
  parallelize(s, outer);
  const schedule::Nest nest = s.nest(block);
  const Stmt& body = nest.body;
  if (plan.tile_loop) {
    transpose_loads(s, block);
  } else {
    if (plan.shifts_last_vector) s.shift_inwards(lane, vector * plan.lanes, row_length);
    specialize_vectors(s, nest, {step, lane, plan.lanes, plan.has_long_rows});
  }
  if (!plan.prefetches) return;
  // Short rows are written as one stream, and their next tiles lie further along the input.
  const VarRef& ahead = plan.has_long_rows ? step : tiles;
  const Expr distance = index_constant(plan.has_long_rows ? 2 : 4);
  if (plan.has_long_rows) {
    for (const BufferRef& buffer : buffers_written(body)) s.prefetch(ahead, buffer, distance);
  }
  // An input is prefetched only if it has one read, and that is a transposed tile.
  for (const BufferRef& buffer : buffers_read(body)) {
    Exprs reads;
    for_each<Load>(body, [&](const Load& read) {
      if (read.buffer == buffer) reads.emplace_back(&read);
    });
    const Access access = reads_in(reads[0], nest)[0];
    if (reads.size() == 1 && access.has_stride(inner.back(), 1) && access.stride(lane))
      s.prefetch(ahead, buffer, distance);
  }
}

}  // namespace tenloom::autoschedule
