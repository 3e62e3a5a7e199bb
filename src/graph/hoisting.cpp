// Loop-invariant code motion for whole stages.
//
//     for t:                          for i: W[i] = f(A[i])
//       for i: W[i] = f(A[i])    ->   for t:
//       for i: S[i] += W[i]             for i: S[i] += W[i]
#include <algorithm>
#include <unordered_map>

#include "graph/access.h"
#include "graph/rewrites.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::graph {

using namespace ir;

namespace {

/// Removes from the loop and returns the stages that compute the same values in each iteration and
/// cannot fail. Their results move to `temporaries`.
Steps invariants_of(Repeat& loop, Buffers& temporaries) {
  std::unordered_map<BufferRef, int> writers;
  for (const Step& step : loop.body.steps) {
    for (const BufferRef& buffer : buffers_written(step.code())) ++writers[buffer];
  }
  const auto is_invariant = [&](const Stmt& code, const BufferRef& result) {
    const auto changes = [&](const BufferRef& buffer) { return writers[buffer] > 0; };
    return has(loop.body.temporaries, result) && writers[result] == 1 && !code->has_effects &&
           !has_runtime_check(code) && std::ranges::none_of(buffers_read(code), changes) &&
           !(loop.counter &&
             (uses(code, loop.counter) || uses(product(result->shape), loop.counter)));
  };
  // A subscript may have been proved from the loop's range, and so only if there is an iteration.
  const bool always_runs = loop.counter && as_int(loop.limit).value_or(0) > 0;
  const auto may_run_ahead = [&](const Nest& stage) {
    return always_runs || is_safe_anywhere(stage.body.as<Store>()->value, stage);
  };
  Steps hoisted;
  Steps kept;
  bool has_sizes = false;  // A stage after a Size step may use its variable, and stays.
  for (Step& step : loop.body.steps) {
    has_sizes |= step.as<Size>() != nullptr;
    const auto* stage = step.as<Nest>();
    if (has_sizes || !stage || !stage->body.as<Store>() ||
        !is_invariant(stage->code(), result_of(*stage)) || !may_run_ahead(*stage)) {
      kept.push_back(std::move(step));
      continue;
    }
    const BufferRef result = result_of(*stage);
    writers[result] = 0;
    std::erase(loop.body.temporaries, result);
    temporaries.push_back(result);
    hoisted.push_back(std::move(step));
  }
  loop.body.steps = std::move(kept);
  return hoisted;
}

}  // namespace

void hoist_invariants(Graph& graph) {
  for_each_region(graph, [](Region& region, const Buffers& /*outside*/) {
    Steps steps;
    for (Step& step : region.steps) {
      if (auto* loop = step.as<Repeat>())
        std::ranges::move(invariants_of(*loop, region.temporaries), std::back_inserter(steps));
      steps.push_back(std::move(step));
    }
    region.steps = std::move(steps);
  });
}

}  // namespace tenloom::graph
