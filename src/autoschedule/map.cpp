#include "autoschedule/map.h"

#include "arith/simplify.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "ir/work.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

constexpr int64_t kTransposedRun = 256;

/// A long chain of arithmetic leaves the units idle, unless several are interleaved.
int vectors_side_by_side(const schedule::Nest& nest, const Loop& along, int lanes,
                         const Machine& machine) {
  constexpr int64_t kVectorsForEachOfTail = 8;
  constexpr uint32_t kSmallBody = 100;
  bool is_long = false;
  for_each<Call>(nest.body, [&](const Call& e) { is_long |= has_vector_form(e.op, e.dtype); });
  const int64_t vectors = ceil_div(estimate(along.extent), lanes);
  int count = is_long && nest.body->size < kSmallBody ? machine.vector_registers / 8 : 1;
  while (count > 1 && !is_int(along.extent % (count * lanes), 0) &&
         vectors < kVectorsForEachOfTail * count)
    count /= 2;
  return count;
}

/// The conditions that choose among the pieces of a concatenation, and that `inner` leave alone.
Exprs cases_outside(const Stmt& body, const Loops& inner) {
  constexpr size_t kMostCopiedNodes = 8000;
  const std::vector<NodeRef> in_scope = free_items(body);
  const auto is_outside = [&](const Expr& condition) {
    return !condition->is_volatile && !uses_any(condition, inner) &&
           std::ranges::all_of(free_items(condition), [&](auto& x) { return has(in_scope, x); });
  };
  Exprs cases;
  for_each<Call>(body, [&](const Call& first) {
    Exprs chain;
    for (const Call* choice = &first; choice && choice->op == Intrinsic::kIfThenElse;
         choice = choice->args[2].as<Call>()) {
      const Expr& condition = choice->args[0];
      if (!as_binary(condition, BinaryOp::kLt) && !as_binary(condition, BinaryOp::kEq)) break;
      if (!is_outside(condition)) break;
      chain.push_back(condition);
    }
    if (chain.size() > cases.size()) cases = std::move(chain);
  });
  return cases.size() * body->size <= kMostCopiedNodes ? cases : Exprs{};
}

}  // namespace

MapPlan plan_map(const schedule::Nest& nest, const Machine& machine) {
  constexpr int64_t kCyclesPerRun = 2048;
  const Loops loops = nontrivial(nest.loops);
  if (loops.empty()) return {};
  MapPlan plan;
  const Access write = write_in(nest.body, nest);
  const auto dense =
      std::ranges::find_if(loops, [&](const Loop& loop) { return write.has_stride(loop.var, 1); });
  const Loop& along = dense == loops.end() ? loops.back() : *dense;
  plan.lane_loop = along.var;
  plan.lanes = lanes_for(along.extent, machine.lanes(widest_element(nest.body)));
  for (const Access& read : reads_in(nest.body, nest)) {
    if (read.is_nearly_dense_along(plan.lane_loop)) continue;
    for (const Loop& loop : loops) {
      if (read.has_stride(loop.var, 1)) plan.tile_loop = loop.var;
    }
  }
  if (!plan.tile_loop) {
    const int64_t cycles = operation_cycles(nest.body, plan.lanes);
    const int vectors = vectors_side_by_side(nest, along, plan.lanes, machine);
    plan.lanes *= vectors;
    plan.vectors_per_task = std::max<int64_t>(kCyclesPerRun / cycles / vectors, 4);
  } else {
    plan.lanes = std::min(plan.lanes, kMaxTransposed);
    plan.vectors_per_task = kTransposedRun / plan.lanes;
    plan.prefetches =
        estimate(product(extents_of(loops))) * widest_element(nest.body) > machine.l2_bytes &&
        std::min(estimate(along.extent), estimate(nest.extent(plan.tile_loop))) >=
            kTransposedRun / 4;
  }
  return plan;
}

void apply(const MapPlan& plan, schedule::Schedule& s, const std::string& block) {
  if (!plan.lane_loop) return;
  Vars outer = vars_except(s.nest(block).loops, {plan.lane_loop, plan.tile_loop});
  const auto [vectors, lane] = s.split(plan.lane_loop, index_constant(plan.lanes));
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
  }
  const VarRef step = inner[0];
  if (plan.prefetches) {
    // Square blocks of tiles, so that both sides stay within a few pages.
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
  } else if (const Exprs cases = cases_outside(body, {nest.loops.end() - 2, nest.loops.end()});
             !cases.empty()) {
    s.specialize(step, cases);
  }
  if (!plan.prefetches) return;
  for (const BufferRef& buffer : buffers_written(body)) s.prefetch(step, buffer, index_constant(2));
  // Only where all of a buffer's reads are one tile.
  for (const BufferRef& buffer : buffers_read(body)) {
    Exprs reads;
    for_each<Load>(body, [&](const Load& read) {
      if (read.buffer == buffer) reads.emplace_back(&read);
    });
    const Access access = reads_in(reads[0], nest)[0];
    if (reads.size() == 1 && access.has_stride(inner[2], 1) && access.stride(lane))
      s.prefetch(step, buffer, index_constant(2));
  }
}

}  // namespace tenloom::autoschedule
