#include "autoschedule/margins.h"

#include <algorithm>

#include "arith/simplify.h"
#include "autoschedule/finite.h"
#include "graph/access.h"
#include "graph/constants.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

/// The inequalities outside which `read` finds padding, without those that use any loop of `along`.
Exprs limits_of(const Load& read, const Nest& pad, const Vars& along) {
  const Store& write = *pad.body.as<Store>();
  Substitution point;
  for (size_t d = 0; d < read.indices.size(); ++d) {
    if (has(point_of(pad.loops), write.indices[d])) point[write.indices[d]] = read.indices[d];
  }
  Exprs limits;
  for (const Expr& own : conjuncts(write.value.as<Call>()->args[0])) {
    const Expr limit = substitute(own, point);
    if (arith::slack_of(limit) && !limit->is_volatile && !uses_any(limit, pad.loops) &&
        std::ranges::none_of(along, [&](const VarRef& loop) { return uses(limit, loop); }))
      limits.push_back(limit);
  }
  return limits;
}

/// The share of the stage's points that fail a limit. For each limit they form a triangle in the
/// plane of outputs and taps.
double share_outside(const Exprs& limits, const Nest& stage) {
  double share = 0;
  const arith::Facts facts = stage.facts();
  for (const Expr& limit : limits) {
    const arith::Interval slack = facts.bounds(arith::slack_of(limit).value());
    const Loops loops = loops_used(stage.loops, limit);
    if (!slack.has_lo() || slack.lo >= 0 || loops.size() != 2) continue;
    const double depth = -static_cast<double>(slack.lo);
    double pairs = depth * (depth + 1) / 2;
    for (const Loop& loop : loops)
      pairs /= std::max<double>(std::abs(arith::slack_along(limit, loop.var).step), 1);
    share += pairs / volume(extents_of(loops));
  }
  return share;
}

}  // namespace

std::optional<Margins> Margins::of(const Nest& stage, const ContractionPlan& plan, const Run& run,
                                   const Machine& machine) {
  // The cost of the tests, as a share of the contraction's cycles.
  constexpr double kBranches = 0.05;
  const auto times = summed_product(stage);
  if (!times || !as_binary(stage.body.as<Combine>()->values[0], BinaryOp::kMul) ||
      !times->a.as<Load>() || !times->b.as<Load>() || !times->a->dtype.is_float() ||
      has(plan.pack_columns, true) || has(plan.pack_rows, true))
    return std::nullopt;
  for (const auto& [data, weight] : {std::pair(times->a, times->b), {times->b, times->a}}) {
    const Load& read = *data.as<Load>();
    const auto pad = std::ranges::find_if(run.stages, [&](const Nest& other) {
      return only_pads(other) && result_of(other) == read.buffer &&
             same(other.body.as<Store>()->value.as<Call>()->args[2], constant(read.dtype, 0));
    });
    if (pad == run.stages.end()) continue;
    const double share =
        share_outside(limits_of(read, *pad, {plan.row_loop, plan.column_loop}), stage);
    const BufferRef& weights = weight.as<Load>()->buffer;
    const double bytes = bytes_of(weights);
    const double checking = bytes / machine.vector_bytes + machine.cycles_to_read(bytes, bytes);
    if ((share - kBranches) * plan.cycles > checking)
      return Margins{*pad, finiteness_check(weights, stage)};
  }
  return std::nullopt;
}

Stmt Margins::skipped_in(const Stmt& tiles) const {
  Loops loops;
  Vars in_registers;
  for_each<For>(tiles, [&](const For& loop) {
    loops.push_back({loop.var, loop.extent});
    if (loop.mode == LoopKind::kUnrolled || loop.mode == LoopKind::kVectorized)
      in_registers.push_back(loop.var);
  });
  const VarRef is_finite = make_var("is_finite", kBool);
  const Stmt guarded = rewrite<Block>(tiles, [&](const Block& block) -> Stmt {
    if (!block.body.as<Combine>()) return nullptr;
    const Loops steps = reduction_loops_of(block, loops);
    Exprs limits;
    for_each<Load>(substitute(block.body, bindings_of(block)), [&](const Load& read) {
      if (read.buffer == result_of(pad)) limits = limits_of(read, pad, in_registers);
    });
    // Only limits that use a reduction loop are kept. Any other would guard the block's initial
    // value too.
    std::erase_if(limits, [&](const Expr& limit) { return !uses_any(limit, steps); });
    return limits.empty() ? nullptr : with(block, [&](Block& b) {
      for (const Expr& limit : limits) b.predicate = b.predicate & (limit | logical_not(is_finite));
    });
  });
  return make<Bind>(is_finite, check_passes(check), guarded);
}

}  // namespace tenloom::autoschedule
