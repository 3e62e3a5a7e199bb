#include "autoschedule/sums.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;

namespace {

/// A product is widened before it is rounded, as a fused multiply-add would leave it.
Expr widened(const Expr& value) {
  if (const Call* choice = as_call(value, Intrinsic::kIfThenElse))
    return if_then_else(choice->args[0], widened(choice->args[1]), widened(choice->args[2]));
  const Binary* times = as_binary(value, BinaryOp::kMul);
  return times ? cast(kFloat32, times->a) * cast(kFloat32, times->b) : cast(kFloat32, value);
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
    Nest rounding{stage.name + "_round",
                  stage.spatial_loops(),
                  {},
                  {},
                  nullptr,
                  store(result, step->indices, cast(result->dtype, load(sum, step->indices)))};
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
  std::vector<Nest> stages;
  const auto is_temporary = [&](const BufferRef& buffer) { return !has(run.shared, buffer); };
  for (Nest& stage : run.stages) {
    const Ref<const Combine> step = stage.body.as<Combine>();
    const Loops loops = nontrivial(stage.loops);
    const auto op = step ? simple_operator(*step->reducer) : std::nullopt;
    if (op && stage.init && loops.size() > 1 && nontrivial(stage.spatial_loops()).empty() &&
        stage.guards.empty() && stage.is_rectangular() && !stage.body->has_effects &&
        !has(buffers_read(stage.body), step->buffers[0]) &&
        std::ranges::any_of(buffers_read(stage.body), is_temporary)) {
      const Loop& row = loops[0];
      const DType dtype = step->buffers[0]->dtype;
      const BufferRef totals =
          make<Buffer>(step->buffers[0]->name + "_rows", dtype, Exprs{row.extent}, "global");
      const Substitution units = unit_loops_at_zero(stage.loops);
      Nest rows{stage.name + "_rows",
                loops,
                vars_of({loops.begin() + 1, loops.end()}),
                {},
                store(totals, {row.var}, identity_of(*op, dtype)),
                make<Combine>(Buffers{totals}, Exprs{row.var}, step->reducer,
                              Exprs{substitute(step->values[0], units)})};
      rows.renew_loops(0);
      stages.push_back(std::move(rows));
      stage.body = with(*step, [&](Combine& c) { c.values = {load(totals, {row.var})}; });
      stage.loops = stage.spatial_loops();
      stage.loops.push_back(row);
      stage.reduction = {row.var};
    }
    stages.push_back(std::move(stage));
  }
  run.stages = std::move(stages);
}

}  // namespace tenloom::autoschedule
