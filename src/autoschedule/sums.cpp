#include "autoschedule/sums.h"

#include <algorithm>

#include "arith/simplify.h"
#include "graph/access.h"
#include "graph/constants.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;

namespace {

/// `value` as a float32. A product's operands are widened, so that the product is not rounded to 16
/// bits, as in a fused multiply-add.
Expr widened(const Expr& value) {
  if (const Call* choice = as_call(value, Intrinsic::kIfThenElse))
    return if_then_else(choice->args[0], widened(choice->args[1]), widened(choice->args[2]));
  const Binary* times = as_binary(value, BinaryOp::kMul);
  return times ? cast(kFloat32, times->a) * cast(kFloat32, times->b) : cast(kFloat32, value);
}

/// Calls `split` on each reduction that may be done in two stages. To split it, `split` turns it
/// into the second stage and returns the first.
void split_reductions(Run& run, FunctionRef<std::optional<Nest>(Nest&)> split) {
  std::vector<Nest> stages;
  for (Nest& stage : run.stages) {
    const auto* step = stage.body.as<Combine>();
    if (step && simple_operator(*step->reducer) && stage.init && stage.guards.empty() &&
        stage.is_rectangular() && !stage.body->has_effects &&
        !has(buffers_read(stage.body), step->buffers[0])) {
      if (auto first = split(stage)) stages.push_back(std::move(*first));
    }
    stages.push_back(std::move(stage));
  }
  run.stages = std::move(stages);
}

/// The stage's terms at `place`, combined over `steps` for each point of `loops`.
Nest partials_of(const Nest& stage, const char* suffix, const Loops& loops, const Loops& steps,
                 const Substitution& place) {
  const Combine& step = *stage.body.as<Combine>();
  return Constants().new_reduction(stage.name + suffix, simple_operator(*step.reducer).value(),
                                   loops, steps, substitute(step.values[0], place));
}

void combine_along(Nest& stage, const Loop& loop, const Expr& partial) {
  stage.body = with(*stage.body.as<Combine>(), [&](Combine& c) { c.values = {partial}; });
  stage.loops = joined({stage.spatial_loops(), {loop}});
  stage.reduction = {loop.var};
}

}  // namespace

void widen_half_sums(Run& run) {
  std::vector<Nest> stages;
  for (Nest& stage : run.stages) {
    const Ref<const Combine> step = stage.body.as<Combine>();
    if (!step || !stage.init.as<Store>() || !same(stage.init.as<Store>()->indices, step->indices) ||
        has(buffers_read(stage.body), step->buffers[0]) || !step->values[0]->dtype.is_half() ||
        simple_operator(*step->reducer) != BinaryOp::kAdd) {
      stages.push_back(std::move(stage));
      continue;
    }
    const BufferRef& result = step->buffers[0];
    const BufferRef sum =
        make<Buffer>(result->name + "_f32", kFloat32, result->shape, result->scope);
    const Expr rounded = cast(result->dtype, load(sum, step->indices));
    Nest rounding = make_map_stage(stage.name + "_round", stage.spatial_loops(),
                                   store(result, step->indices, rounded));
    rounding.renew_loops(0);
    stage.init = store(sum, step->indices, cast(kFloat32, stage.init.as<Store>()->value));
    stage.body = make<Combine>(Buffers{sum}, step->indices, make_reducer(BinaryOp::kAdd, kFloat32),
                               Exprs{widened(step->values[0])});
    stages.push_back(std::move(stage));
    stages.push_back(std::move(rounding));
  }
  run.stages = std::move(stages);
}

void total_by_rows(Run& run) {
  const Users users(run);
  const auto is_made_here = [&](const BufferRef& buffer) {
    return users.writer(buffer).has_value();
  };
  split_reductions(run, [&](Nest& stage) -> std::optional<Nest> {
    const Loops loops = nontrivial(stage.loops);
    if (loops.size() < 2 || !nontrivial(stage.spatial_loops()).empty() ||
        std::ranges::none_of(buffers_read(stage.body), is_made_here))
      return std::nullopt;
    const Loop& row = loops.front();
    Nest rows = partials_of(stage, "_rows", {row}, {loops.begin() + 1, loops.end()},
                            unit_loops_at_zero(stage.loops));
    combine_along(stage, row, load(result_of(rows), {row.var}));
    return rows;
  });
}

void total_by_members(Run& run) {
  constexpr int64_t kLargestGroup = 32;  // In elements.
  constexpr double kFewestSteps = 32;    // The terms that each partial result must combine.
  split_reductions(run, [&](Nest& stage) -> std::optional<Nest> {
    Loops spatial = nontrivial(stage.spatial_loops());
    Loops steps = nontrivial(stage.reduction_loops());
    const Load* largest = largest_read(stage.body);
    if (spatial.empty() || !largest ||
        loops_used(stage.loops, largest).size() < spatial.size() + steps.size())
      return std::nullopt;
    const Access read = reads_in(largest, stage)[0];
    const auto found =
        std::ranges::find_if(steps, [&](const Loop& loop) { return read.has_stride(loop.var, 1); });
    if (found == steps.end()) return std::nullopt;
    const Loop member = std::move(*found);
    const Loop group = spatial.back();
    const int64_t size = as_int(member.extent).value_or(INT64_MAX);
    steps.erase(found);
    if (size > kLargestGroup || !read.has_stride(group.var, size) ||
        volume(extents_of(steps)) < kFewestSteps)
      return std::nullopt;
    const Loop both{copy_var(group.var, "_member"), arith::simplify(group.extent * size)};
    Substitution place = unit_loops_at_zero(stage.loops);
    place[group.var] = both.var / size;
    place[member.var] = both.var % size;
    spatial.back() = both;
    Nest members = partials_of(stage, "_members", spatial, steps, place);
    Exprs point = point_of(spatial);
    point.back() = group.var * size + member.var;
    combine_along(stage, member, load(result_of(members), point));
    return members;
  });
}

}  // namespace tenloom::autoschedule
