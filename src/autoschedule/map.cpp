#include "autoschedule/map.h"

#include <algorithm>
#include <bit>

#include "arith/simplify.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "graph/fallbacks.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"
#include "ir/work.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

/// The elements of a row that one task of a transpose writes.
constexpr int64_t kTransposedRun = 256;
/// The most IR nodes in all the copies of a body that is specialized for a concatenation's pieces.
constexpr size_t kMostCopiedNodes = 8000;

/// Whether `e` uses only these variables and buffers, and so none that the body binds.
bool uses_only(const Expr& e, const std::vector<NodeRef>& in_scope) {
  return std::ranges::all_of(free_items(e), [&](auto& item) { return has(in_scope, item); });
}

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

/// The conditions that choose among the pieces of a concatenation, if they are invariant in the
/// loops `inner`, so that those can be unswitched.
Exprs cases_outside(const Stmt& body, const Loops& inner) {
  const std::vector<NodeRef> in_scope = free_items(body);
  const auto is_outside = [&](const Expr& condition) {
    return !condition->is_volatile && !uses_any(condition, inner) && uses_only(condition, in_scope);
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

/// Inequalities on indices whose conjunction says that `condition` is `wanted`. Empty if there are
/// no such inequalities.
Exprs limits_for(const Expr& condition, bool wanted, arith::Facts& facts) {
  if (const Call* negation = as_call(condition, Intrinsic::kNot))
    return limits_for(negation->args[0], !wanted, facts);
  const auto* op = condition.as<Binary>();
  if (!op || condition->is_volatile) return {};
  if (op->op == (wanted ? BinaryOp::kAnd : BinaryOp::kOr)) {
    const Exprs first = limits_for(op->a, wanted, facts);
    const Exprs second = limits_for(op->b, wanted, facts);
    return first.empty() || second.empty() ? Exprs{} : joined({first, second});
  }
  if (op->a->dtype != kIndex) return {};
  if (op->op == BinaryOp::kLt || op->op == BinaryOp::kLe)
    return {wanted ? condition : arith::simplify(logical_not(condition))};
  // Where one side is known to bound the other, as a loop's first or last value does, `!=` is a
  // strict inequality.
  if (op->op != (wanted ? BinaryOp::kNe : BinaryOp::kEq)) return {};
  if (arith::can_prove(le(op->a, op->b), facts)) return {lt(op->a, op->b)};
  return arith::can_prove(le(op->b, op->a), facts) ? Exprs{lt(op->b, op->a)} : Exprs{};
}

/// Whether `e` varies along the lanes, and can be evaluated ahead of the stage's body.
bool is_of_lanes(const Expr& e, const VarRef& lane, const std::vector<NodeRef>& in_scope) {
  return uses(e, lane) && uses_only(e, in_scope);
}

/// The condition that `limit` holds in all the lanes of a vector, which is tested at the first lane
/// or the last. Null if it is not linear in the lane.
Expr in_every_lane(const Expr& limit, const VarRef& lane, int lanes) {
  const int64_t step = arith::slack_along(limit, lane).step;
  if (step == 0 && uses(limit, lane)) return nullptr;
  return substitute(limit, {{lane, index_constant(step < 0 ? lanes - 1 : 0)}});
}

/// For each piece of a concatenation along the lanes, the condition that a whole vector lies in it.
/// Otherwise each vector would load from every piece under a mask, which is very slow outside
/// mapped memory.
Exprs pieces_of(const schedule::Nest& nest, const VarRef& lane, int lanes) {
  arith::Facts facts = nest.facts();
  const std::vector<NodeRef> in_scope = free_items(nest.body);
  const auto side_of = [&](const Expr& condition, bool side) -> Expr {
    const Exprs limits = limits_for(condition, side, facts);
    const bool is_cut = limits.size() == 1 && is_of_lanes(condition, lane, in_scope);
    return is_cut ? in_every_lane(limits[0], lane, lanes) : nullptr;
  };
  Exprs pieces;
  for_each<Call>(nest.body, [&](const Call& first) {
    Exprs found;
    std::vector<std::pair<Expr, Expr>> open{{&first, bool_constant(true)}};
    while (!open.empty()) {
      const auto [value, within] = open.back();
      open.pop_back();
      const Call* choice = as_call(value, Intrinsic::kIfThenElse);
      if (!choice || !side_of(choice->args[0], true) || !side_of(choice->args[0], false)) {
        if (contains<Load>(value)) found.push_back(within);
        continue;
      }
      for (const bool side : {false, true})
        open.emplace_back(choice->args[side ? 1 : 2], within & side_of(choice->args[0], side));
    }
    if (found.size() > std::max<size_t>(pieces.size(), 1)) pieces = std::move(found);
  });
  return pieces.size() * nest.body->size <= kMostCopiedNodes ? pieces : Exprs{};
}

/// The condition that a whole vector lies in the interior of a stencil: each boundary test that
/// guards loads goes the way that it does in the middle of the loops, and no periodic subscript
/// wraps. Null if there is no such test or subscript.
Expr interior_of(const schedule::Nest& nest, const VarRef& lane, int lanes) {
  constexpr uint32_t kMaxBodySize = 1000;  // The most IR nodes in a body that gets a second copy.
  if (nest.body->size > kMaxBodySize) return nullptr;
  arith::Facts facts = nest.facts();
  facts.assume(all_of(nest.guards));
  const std::vector<NodeRef> in_scope = free_items(nest.body);
  Exprs limits;
  const auto add = [&](const Exprs& own) {
    for (const Expr& limit : own) {
      const Expr whole = in_every_lane(limit, lane, lanes);
      const auto is_it = [&](const Expr& known) { return same(known, whole); };
      if (whole && std::ranges::none_of(limits, is_it)) limits.push_back(whole);
    }
  };
  for_each<Call>(nest.body, [&](const Call& choice) {
    if (choice.op != Intrinsic::kIfThenElse || !is_of_lanes(choice.args[0], lane, in_scope)) return;
    for (const bool side : {true, false}) {
      const Exprs own = limits_for(choice.args[0], side, facts);
      const auto slack = own.size() == 1 ? arith::slack_of(own[0]) : std::nullopt;
      // A single limit separates two pieces. It marks an interior only if it fails within a vector
      // of the edge.
      const bool is_interior =
          slack ? arith::can_prove(le(-lanes, slack->to_expr()), facts) : own.size() > 1;
      if (is_interior && contains<Load>(choice.args[side ? 1 : 2])) add(own);
    }
  });
  for_each<Binary>(nest.body, [&](const Binary& wrap) {
    if (wrap.op != BinaryOp::kFloorMod || wrap.dtype != kIndex || wrap.is_volatile ||
        !is_of_lanes(&wrap, lane, in_scope))
      return;
    for (const Expr& place : {wrap.a, wrap.a - wrap.b}) {
      if (arith::can_prove(le(-lanes, place) & lt(place, wrap.b + lanes), facts))
        add({le(0, place), lt(place, wrap.b)});
    }
  });
  const Expr interior = arith::simplify(all_of(limits), facts);
  return is_constant(interior) ? nullptr : interior;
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
  const Loops step_and_lane(nest.loops.end() - 2, nest.loops.end());
  if (plan.tile_loop) {
    transpose_loads(s, block);
  } else if (const Exprs cases = cases_outside(body, step_and_lane); !cases.empty()) {
    s.specialize(step, cases);
  } else if (const Expr interior =
                 plan.has_long_rows ? interior_of(nest, lane, plan.lanes) : nullptr) {
    s.specialize(lane, {interior});
  } else if (const Exprs pieces = plan.has_long_rows ? pieces_of(nest, lane, plan.lanes) : Exprs{};
             !pieces.empty()) {
    s.specialize(lane, pieces);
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
