#include "autoschedule/reduction.h"

#include <algorithm>
#include <limits>

#include "arith/simplify.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "graph/constants.h"
#include "graph/fallbacks.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "ir/work.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

using schedule::Nest;

namespace {

// No accumulator of a long float sum takes more steps than this, except the outermost of three.
constexpr int64_t kCascadeSteps = 128;

// The most memory streams that are read side by side, and the most vectors of a strip that stays
// in registers.
constexpr int64_t kStreams = 8;
// With fewer tiles of outputs than this, there are too few to divide among threads.
constexpr int64_t kFewOutputTiles = 16;
// The most IR nodes in a window that is fully unrolled.
constexpr int64_t kMaxUnrolledWindow = 1000;

int64_t estimated_points(const Loops& loops) {
  return static_cast<int64_t>(std::min(volume(extents_of(loops)), 1e15));
}

/// The cycles to reduce a vector's lanes to one result. A simple operator takes a shuffle and an
/// operation for each halving, and a custom reducer merges the lanes one by one.
double combining_cycles(const Nest& nest, int lanes) {
  constexpr double kHalvings = 12;  // The cycles for all of the halvings.
  const Reducer& reducer = *nest.body.as<Combine>()->reducer;
  if (simple_operator(reducer)) return kHalvings;
  int64_t cycles = 0;
  for (const Expr& merged : reducer.merge) cycles += operation_cycles(merged);
  return static_cast<double>(cycles * lanes);
}

/// Cycles for each element if the vectors run along `loop`.
double cost_along(const Loop& loop, const Nest& nest, int most_lanes) {
  const int lanes = lanes_for(loop.extent, most_lanes);
  auto per_vector = static_cast<double>(operation_cycles(nest.body, lanes));
  for (const Access& read : reads_in(without_fallbacks(nest.body), nest)) {
    if (!read.is_dense_along(loop.var))
      per_vector += read.is_nearly_dense_along(loop.var)
                        ? std::min<double>(lanes, kMaxShuffledStride)
                        : lanes;
  }
  const int64_t extent = estimate(loop.extent);
  const double cost =
      per_vector * static_cast<double>(ceil_div(extent, lanes)) / static_cast<double>(extent);
  if (!nest.reduces(loop.var)) return cost;
  return cost + combining_cycles(nest, lanes) /
                    static_cast<double>(estimated_points(nest.reduction_loops()));
}

/// For a cheap reduction with lanes along a reduction loop: reads several rows side by side.
void read_rows_together(ReductionPlan& plan, const Nest& nest, const Machine& machine) {
  Loops spatial = nontrivial(nest.spatial_loops());
  const std::vector<Access> reads = reads_in(nest.body, nest);
  const int lanes = machine.lanes(widest_element(nest.body));
  const auto shares_a_read = [&](const Loop& loop) {
    return as_int(loop.extent).value_or(INT64_MAX) <= machine.vector_registers / 4 &&
           std::ranges::any_of(reads, [&](const Access& r) { return r.has_stride(loop.var, 0); });
  };
  const auto few = std::ranges::find_if(spatial, shares_a_read);
  const auto is_dense = [&](const Access& read) { return read.is_dense_along(plan.lane_loop); };
  if (few != spatial.end() && spatial.size() > 1 && std::ranges::all_of(reads, is_dense)) {
    plan.short_loop = few->var;
    const int64_t fitting = machine.vector_registers * 3 / 4 / estimate(few->extent);
    spatial.erase(few);
    plan.streams = std::min({kStreams, fitting, estimate(spatial.back().extent)});
    plan.lanes = lanes;
  } else {
    const int vectors = Machine::kLineBytes / machine.vector_bytes;
    // Rows that share nothing gain only from the streams, of which fewer are enough.
    const int64_t most = reads.size() > 1 ? kStreams : kStreams / 2;
    const int64_t rows = std::min<int64_t>(most, machine.vector_registers / 2 / vectors);
    if (spatial.empty() || estimate(spatial.back().extent) < kFewOutputTiles * rows) return;
    plan.streams = rows;
    plan.lanes = lanes * vectors;
    // For data in the third-level cache, prefetches would cost more than they gain.
    plan.prefetches = std::ranges::any_of(buffers_read(nest.body), [](const BufferRef& buffer) {
      return bytes_of(buffer) > Machine::kThirdLevelBytes;
    });
  }
  plan.stream_loop = spatial.back().var;
}

/// An expensive step, such as one that decodes weights, hides its latency as well with one vector
/// from each of a few rows as with several vectors from one row. The rows then share the loads that
/// they have in common.
void share_with_neighbours(ReductionPlan& plan, const Nest& nest, int lanes) {
  const int64_t rows = plan.lanes / lanes;
  const Loops spatial = nontrivial(nest.spatial_loops());
  const auto is_shared = [&](const Access& read) {
    return read.has_stride(spatial.back().var, 0) && !read.has_stride(plan.lane_loop, 0);
  };
  if (spatial.empty() || estimate(spatial.back().extent) < kFewOutputTiles * rows ||
      std::ranges::none_of(reads_in(nest.body, nest), is_shared))
    return;
  plan.stream_loop = spatial.back().var;
  plan.streams = rows;
  plan.lanes = lanes;
  plan.prefetches = true;
}

/// Plans a tile of rows that share their loads, if the windows of neighbouring rows overlap. Says
/// whether they do.
bool share_windows(ReductionPlan& plan, const Nest& nest, const Machine& machine) {
  constexpr int64_t kMostTaps = 11;  // The tallest window whose loop is unrolled.
  // The rows of a tile, unless a number from here up to kStreams divides the extent.
  constexpr int64_t kDefaultRows = 4;
  const Loops spatial = nontrivial(nest.spatial_loops());
  if (spatial.size() < 2 || !nest.guards.empty()) return false;
  // A tail of unknown length would otherwise take a branch for each lane of each unrolled load.
  const auto is_maskable = [&](const BufferRef& b) { return machine.masks_loads_of(b->dtype); };
  if (!is_constant(spatial.back().extent) &&
      !std::ranges::all_of(buffers_read(nest.body), is_maskable))
    return false;
  const Loop& row = spatial[spatial.size() - 2];
  const std::vector<Access> reads = reads_in(nest.body, nest);
  for (const Loop& tap : nontrivial(nest.reduction_loops())) {
    if (as_int(tap.extent).value_or(INT64_MAX) > kMostTaps ||
        std::ranges::none_of(reads,
                             [&](const Access& read) { return read.overlaps(row.var, tap); }))
      continue;
    plan.row_loop = row.var;
    plan.tap_loop = tap.var;
    plan.rows = std::min(kDefaultRows, estimate(row.extent));
    for (int64_t rows = kDefaultRows; rows <= kStreams; ++rows) {
      if (is_int(row.extent % rows, 0)) plan.rows = rows;
    }
    return true;
  }
  return false;
}

/// Lets several short rows that are contiguous in memory take each step together, where each step
/// lies in another page. One row alone would use only a cache line or two of each page.
void take_adjacent_rows(ReductionPlan& plan, const Nest& nest) {
  constexpr int64_t kPageBytes = 4096;
  constexpr int64_t kRunBytes = 1024;  // The contiguous bytes that a step should read.
  const Loops spatial = nontrivial(nest.spatial_loops());
  const Load* largest = largest_read(nest.body);
  const auto length = as_int(nest.extent(plan.lane_loop));
  if (spatial.size() < 2 || !largest || !length || *length > plan.strip * plan.lanes) return;
  const Loop& rows = spatial[spatial.size() - 2];
  const Access read = reads_in(largest, nest)[0];
  const int64_t bytes = largest->dtype.bytes();
  const auto step = read.stride(nontrivial(nest.reduction_loops()).back().var);
  const int64_t count = std::min(kRunBytes / (*length * bytes), estimate(rows.extent));
  if (count < 2 || !read.has_stride(plan.lane_loop, 1) || !read.has_stride(rows.var, *length) ||
      !step || std::abs(estimate(step->to_expr())) * bytes < kPageBytes)
    return;
  plan.adjacent_loop = rows.var;
  plan.adjacent_rows = count;
}

/// Whether each step reads a contiguous row at an address that comes from data, as an embedding
/// lookup does. A step should then take the whole row at once.
bool looks_up_rows(const Nest& nest, const Loop& along) {
  return std::ranges::any_of(reads_in(nest.body, nest), [&](const Access& read) {
    return read.has_stride(along.var, 1) && read.address.to_expr()->is_volatile;
  });
}

/// The plan for a nest in which an extent depends on another loop or on data. The last spatial loop
/// is vectorized, unless it takes part in such a dependence.
ReductionPlan along_free_loop(ReductionPlan plan, const Nest& nest, int most_lanes) {
  constexpr int64_t kVectors = 8;  // The most in a strip.
  const Loops spatial = nontrivial(nest.spatial_loops());
  if (spatial.empty()) return plan;
  const Loop& last = spatial.back();
  if (last.extent->is_volatile || uses_any(last.extent, nest.loops) ||
      nest.bounds_another_loop(last.var))
    return plan;
  plan.lane_loop = last.var;
  plan.lanes = lanes_for(last.extent, most_lanes);
  plan.strip = std::min(kVectors, ceil_div(estimate(last.extent), plan.lanes));
  return plan;
}

/// Splits the reduction into tasks of about `steps` steps, each with its own partial results, as
/// `rfactor` does. Returns the block that combines them.
std::string split_into_tasks(schedule::Schedule& s, const std::string& block, int64_t steps) {
  const Nest nest = s.nest(block);
  const Cut cut = cut_reduction(nest.reduction_loops(), steps);
  Vars depth = nest.reduction;
  const auto place = std::ranges::find(depth, cut.loop);
  Vars tasks(depth.begin(), place);
  const auto [outer, inner] = s.split(cut.loop, cut.factor);
  tasks.push_back(outer);
  *place = inner;
  s.reorder(joined({tasks, vars_of(nest.spatial_loops()), {place, depth.end()}}));
  return s.accumulate(block, tasks[0], "global", tasks);
}

/// Accumulates in local buffers, with a partial result for each iteration of the loops `kept`. If
/// the sum `cascades`, each block of kCascadeSteps gets its own accumulator, on up to three levels.
///
///     for k: C += v   ->   for a: (for b: (for c: R2 += v); R1 += R2); C += R1
void accumulate_in_cascade(schedule::Schedule& s, const std::string& block, const Vars& kept,
                           bool cascades) {
  Loops depth = s.nest(block).reduction_loops();
  if (depth.empty()) return;
  s.accumulate(block, depth[0].var, "local", kept);
  if (!cascades) return;
  // A loop around one of variable extent cannot be blocked together with it, and so gets its own
  // levels of accumulators.
  while (true) {
    depth = s.nest(block).reduction_loops();
    if (std::all_of(depth.begin() + 1, depth.end(),
                    [](const Loop& l) { return is_constant(l.extent); }))
      break;
    const Cut cut = cut_reduction({depth[0]}, kCascadeSteps);
    if (cut.loop) s.accumulate(block, s.split(cut.loop, cut.factor).second, "local");
    s.accumulate(block, depth[1].var, "local");
  }
  // A variable extent may be short. Splitting from the inside gives each level a bound of its own,
  // so that no time goes to empty blocks.
  if (const Cut cut = cut_reduction(depth, kCascadeSteps);
      cut.loop && !is_constant(s.extent(cut.loop))) {
    const auto [blocks, within] = s.split(cut.loop, cut.factor);
    s.accumulate(block, s.split(blocks, index_constant(kCascadeSteps)).second, "local");
    s.accumulate(block, within, "local");
    return;
  }
  for (const int64_t steps : {kCascadeSteps * kCascadeSteps, kCascadeSteps}) {
    depth = s.nest(block).reduction_loops();
    const Cut cut = cut_reduction(depth, steps);
    if (cut.loop) s.accumulate(block, s.split(cut.loop, cut.factor).second, "local");
  }
}

void apply_to_windows(const ReductionPlan& plan, schedule::Schedule& s, const std::string& block) {
  const Nest nest = s.nest(block);
  const auto [tiles, row] = s.split(plan.row_loop, index_constant(plan.rows));
  const auto [vectors, lane] = s.split(plan.lane_loop, index_constant(plan.lanes));
  const Vars outer = joined(
      {vars_except(nest.spatial_loops(), {plan.row_loop, plan.lane_loop}), {tiles, vectors}});
  const Vars depth =
      joined({vars_except(nest.reduction_loops(), {plan.tap_loop}), {plan.tap_loop}});
  s.reorder(joined({outer, depth, {row, lane}}));
  s.set_mode(lane, LoopKind::kVectorized);
  s.set_mode(row, LoopKind::kUnrolled);
  s.set_mode(plan.tap_loop, LoopKind::kUnrolled);
  parallelize(s, outer);
  accumulate_in_cascade(s, block, {}, plan.cascades);
  s.pad(block, lane, schedule::Padding::kZeroLoads);
  s.pad(block, row, schedule::Padding::kRepeatLast);
  const Expr is_whole = le((tiles + 1) * plan.rows, nest.extent(plan.row_loop));
  if (!is_int(nest.extent(plan.row_loop) % plan.rows, 0)) s.specialize(vectors, {is_whole});
}

ReductionPlan choose_loops(const Nest& nest, const Machine& machine) {
  // The terms in a task, where the reduction itself is divided among threads.
  constexpr int64_t kElementsPerTask = int64_t{1} << 14;
  // The bytes of a strip whose accumulators stay in memory.
  constexpr int64_t kStripBytes = 4096;
  // A reduction of at most this many steps is too short to gain from strips or streams.
  constexpr int64_t kShortReduction = 32;
  // A step of fewer cycles than this is bound by memory and not by arithmetic.
  constexpr int64_t kCheapStep = 12;
  // The cycles that `operation_cycles` counts for a math function.
  constexpr int64_t kMathFunction = 30;
  // The vectors of accumulators for a long reduction, which hide the latency of each step.
  constexpr int kAccumulators = 4;
  // The steps that each of those must take, with a simple operator and with a custom reducer,
  // whose lanes are slow to merge.
  constexpr int64_t kStepsForEachOperator = 2;
  constexpr int64_t kStepsForEachMerge = 128;
  const Combine& step = *nest.body.as<Combine>();
  const auto op = simple_operator(*step.reducer);
  const int most_lanes = machine.lanes(widest_element(nest.body));
  const Loops spatial = nontrivial(nest.spatial_loops());

  const bool any_order = op || !step.reducer->merge.empty();
  Loops candidates = any_order ? nontrivial(nest.reduction_loops()) : Loops{};
  if (!spatial.empty()) candidates.push_back(spatial.back());
  ReductionPlan plan;
  plan.cascades = op == BinaryOp::kAdd && step.values[0]->dtype.is_float();
  if (!nest.is_rectangular()) return along_free_loop(plan, nest, most_lanes);
  if (candidates.empty()) return plan;
  const Loop best = std::ranges::min(
      candidates, {}, [&](const Loop& loop) { return cost_along(loop, nest, most_lanes); });
  plan.lane_loop = best.var;
  const bool is_cheap = op && operation_cycles(nest.body) < kCheapStep;
  int64_t tile = 1;
  if (nest.reduces(best.var)) {
    const int64_t fewest_steps = op ? kStepsForEachOperator : kStepsForEachMerge;
    const bool is_long = estimate(best.extent) >= fewest_steps * kAccumulators * most_lanes;
    plan.lanes = lanes_for(best.extent, most_lanes * (is_long ? kAccumulators : 1));
    if (is_long && is_cheap && nest.guards.empty()) read_rows_together(plan, nest, machine);
    if (is_long && !is_cheap && nest.guards.empty()) share_with_neighbours(plan, nest, most_lanes);
  } else {
    plan.lanes = lanes_for(best.extent, most_lanes);
    if (is_cheap && share_windows(plan, nest, machine)) return plan;
    if (estimated_points(nest.reduction_loops()) > kShortReduction) {
      // A step that waits for memory gets a wide strip. A window finds its data in the cache, and a
      // math function hides the wait, so those get a strip that fits the registers.
      const bool is_memory_bound =
          operation_cycles(nest.body) < kMathFunction && !slides(step.values[0], nest);
      const int64_t most = is_memory_bound ? kStripBytes / machine.vector_bytes : kStreams;
      const int64_t vectors = ceil_div(estimate(best.extent), plan.lanes);
      plan.strip = ceil_div(vectors, ceil_div(vectors, most));
      const bool is_long = estimate(nest.reduction_loops().back().extent) > kShortReduction;
      if (is_cheap && is_long && plan.strip > kStreams) plan.streams = kStreams;
      if (plan.streams == 1) take_adjacent_rows(plan, nest);
    } else if (looks_up_rows(nest, best)) {
      plan.strip = std::min(kStreams, ceil_div(estimate(best.extent), plan.lanes));
    }
    tile = plan.adjacent_rows * plan.strip * plan.lanes;
  }

  const int64_t outputs = estimated_points(spatial);
  const int64_t steps = std::max(kElementsPerTask / outputs, kCascadeSteps);
  if (any_order && outputs < kFewOutputTiles * tile &&
      std::ranges::all_of(extents_of(spatial), is_constant) &&
      cut_reduction(nest.reduction_loops(), 2 * steps).loop) {
    plan.steps_per_task = steps;
  }
  return plan;
}

/// The share of a load's cost that each point pays, where several points of the plan use one load.
double share_of(const Access& read, const ReductionPlan& plan, const Nest& nest) {
  double share = 1;
  if (plan.short_loop && read.has_stride(plan.short_loop, 0))
    share /= static_cast<double>(estimate(nest.extent(plan.short_loop)));
  if (plan.stream_loop && read.has_stride(plan.stream_loop, 0))
    share /= static_cast<double>(plan.streams);
  if (!nest.reduces(plan.lane_loop) && read.has_stride(plan.lane_loop, 0))
    share /= static_cast<double>(plan.strip);
  return plan.row_loop && read.has_stride(plan.row_loop, 0) ? 1 / static_cast<double>(plan.rows)
                                                            : share;
}

/// One for a dense access, a few for one that is shuffled, and one for each lane for a gather.
double loads_per_vector(const Access& read, const VarRef& lane_loop, int lanes) {
  if (read.is_dense_along(lane_loop)) return 1;
  return static_cast<double>(read.is_nearly_dense_along(lane_loop) ? kMaxShuffledStride : lanes);
}

double cycles_of(const ReductionPlan& plan, const Nest& nest, const Machine& machine) {
  constexpr double kLoopCycles = 0.3;  // For each vector, fitted to benchmarks/costs.py.
  const double points = volume(extents_of(nest.loops));
  const std::vector<Access> reads = reads_in(nest.body, nest);
  const Expr& value = nest.body.as<Combine>()->values[0];
  const bool fuses = as_call(value, Intrinsic::kDot) || as_binary(value, BinaryOp::kMul);
  double operations =
      static_cast<double>(operation_cycles(value) - std::ssize(reads) - (fuses ? 1 : 0));
  if (!plan.lane_loop) return points * std::max<double>(operations, machine.arithmetic_latency);

  const int lanes = std::min(plan.lanes, machine.lanes(widest_element(nest.body)));
  const int64_t extent = estimate(nest.extent(plan.lane_loop));
  const double vectors =
      points / static_cast<double>(extent) * static_cast<double>(ceil_div(extent, lanes));
  const bool reduces_lanes = nest.reduces(plan.lane_loop);
  double loads =
      reduces_lanes || plan.strip <= kStreams ? 0 : 2.0 / static_cast<double>(plan.streams);
  double traffic = 0;
  for (const Access& read : reads) {
    const double share = share_of(read, plan, nest);
    const double parts = loads_per_vector(read, plan.lane_loop, lanes);
    // A window's vectors straddle cache lines.
    const bool straddles = slides(value, nest) && !read.has_stride(plan.lane_loop, 0);
    loads += share * (parts + (straddles ? machine.vector_bytes / double{Machine::kLineBytes} : 0));
    operations += share * (parts - 1);
    Loops used = nest.loops;
    std::erase_if(used, [&](const Loop& loop) { return read.has_stride(loop.var, 0); });
    // The first read of each element is left out, since every plan has it. A contraction's estimate
    // does the same.
    const double elements = volume(extents_of(used));
    const auto bytes = static_cast<double>(widest_element(nest.body));
    traffic +=
        machine.cycles_to_read(std::max(points * share - elements, 0.0) * bytes, elements * bytes);
  }
  const int64_t chains =
      plan.lanes / lanes * plan.strip * plan.rows * (reduces_lanes ? plan.streams : 1);
  const double step = std::max({operations / machine.arithmetic_units, loads / machine.load_rate,
                                machine.arithmetic_latency / static_cast<double>(chains)});
  const double outputs = volume(extents_of(nest.spatial_loops()));
  return std::max(vectors * (step + kLoopCycles), traffic) +
         (reduces_lanes ? outputs * combining_cycles(nest, lanes) : 0);
}

}  // namespace

ReductionPlan plan_reduction(const Nest& nest, const Machine& machine) {
  ReductionPlan plan = choose_loops(nest, machine);
  plan.cycles =
      cycles_of(plan, nest, machine) * static_cast<double>(machine.reduction_percent) / 100;
  return plan;
}

void apply(const ReductionPlan& plan, schedule::Schedule& s, const std::string& block,
           const Machine& machine) {
  if (plan.row_loop) return apply_to_windows(plan, s, block);
  if (plan.steps_per_task > 0) {
    const std::string total = split_into_tasks(s, block, plan.steps_per_task);
    for (const std::string& part : {block, total}) {
      ReductionPlan inner = plan_reduction(s.nest(part), machine);
      inner.steps_per_task = 0;
      apply(inner, s, part, machine);
    }
    return;
  }
  const Nest nest = s.nest(block);
  Vars outer = vars_except(nest.spatial_loops(), {plan.lane_loop, plan.short_loop});
  Vars depth = vars_except(nest.reduction_loops(), {plan.lane_loop});
  Vars inner;
  Vars kept;
  VarRef strip_vector;
  VarRef stream;
  VarRef lane;
  if (plan.lane_loop) {
    const auto [vectors, lanes] = s.split(plan.lane_loop, index_constant(plan.lanes));
    lane = lanes;
    if (nest.reduces(plan.lane_loop)) {
      depth.push_back(vectors);
      kept = {lane};
    } else {
      const auto [strips, within] = s.split(vectors, index_constant(plan.strip));
      outer.push_back(strips);
      strip_vector = inner.emplace_back(within);
    }
    if (plan.streams > 1) {
      Vars& loops = kept.empty() ? depth : outer;
      const VarRef whole = kept.empty() ? depth.back() : plan.stream_loop;
      const auto [groups, within] = s.split(whole, index_constant(plan.streams));
      std::ranges::replace(loops, whole, groups);
      stream = inner.emplace_back(within);
    }
    if (plan.short_loop) inner.push_back(plan.short_loop);
    inner.push_back(lane);
  }
  // A strip's streams go inside its lanes, so that they share one test for the tail.
  if (stream && strip_vector) inner = {strip_vector, lane, stream};
  Vars rows;
  if (plan.adjacent_loop) {
    const auto [groups, within] = s.split(plan.adjacent_loop, index_constant(plan.adjacent_rows));
    std::ranges::replace(outer, plan.adjacent_loop, groups);
    rows = {within};
  }
  s.reorder(joined({outer, depth, rows, inner}));
  if (lane) s.set_mode(lane, LoopKind::kVectorized);
  const bool is_in_registers = plan.strip > 1 && plan.strip <= kStreams;
  if (is_in_registers) s.set_mode(strip_vector, LoopKind::kUnrolled);
  // A window is too short to pay for its loops.
  const Loops window = s.nest(block).reduction_loops();
  if (plan.lane_loop && !is_in_registers && std::ranges::all_of(extents_of(window), is_constant) &&
      estimated_points(window) * nest.body->size <= kMaxUnrolledWindow && kept.empty()) {
    for (const VarRef& loop : depth) s.set_mode(loop, LoopKind::kUnrolled);
  }
  parallelize(s, outer);
  accumulate_in_cascade(s, block, kept, plan.cascades);
  if (!stream) return;
  if (!kept.empty()) s.pad(block, stream, schedule::Padding::kRepeatLast);
  s.set_mode(stream, LoopKind::kUnrolled);
  if (plan.short_loop) s.set_mode(plan.short_loop, LoopKind::kUnrolled);
}

}  // namespace tenloom::autoschedule
