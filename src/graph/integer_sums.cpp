// A float sum of products of dequantized integers is their integer sum, scaled once.
//
//     C = sum(float(a - za) * sa * float(b - zb) * sb)   ->   S = sum((a - za) * (b - zb))
//                                                             C = sa * sb * float(S)
#include <algorithm>

#include "graph/access.h"
#include "graph/factors.h"
#include "graph/rewrites.h"
#include "ir/build.h"
#include "ir/dots.h"
#include "ir/traverse.h"
#include "schedule/schedule.h"

namespace tenloom::graph {

using namespace ir;

namespace {

/// The stages that pad dequantized integers, by their results.
using Pads = std::unordered_map<BufferRef, Nest>;

/// Whether the stage dequantizes integers and pads them with a constant.
bool pads_a_decoding(const Nest& stage) {
  const Call* choice = schedule::is_pointwise(stage)
                           ? as_call(stage.body.as<Store>()->value, Intrinsic::kIfThenElse)
                           : nullptr;
  return choice && !contains<Load>(choice->args[0]) && is_constant(choice->args[2]) &&
         decodes_integers(choice->args[1]);
}

/// The stages that replace a sum of quantized products, or none. A sum that is an integer one
/// already, or whose scales cannot move out, only gets its padding inlined.
std::vector<Nest> as_integers(Nest stage, const Pads& pads, Constants& constants) {
  if (!stage.body.as<Combine>()) return {};
  stage.body = schedule::inline_loads(stage.body, pads);
  const auto factors = Factors::of(stage);
  if (!factors || !factors->loop_to_group(stage, 2)) return {};
  const auto a = factors->quantized(0, stage);
  const auto b = factors->quantized(1, stage);
  if (!a || !b) return {};
  const Combine& step = *stage.body.as<Combine>();
  const Loops depth = stage.reduction_loops();
  const auto varies = [&](const Expr& scale) { return uses_any(scale, depth); };
  if (step.values[0]->dtype == kInt32 || !factors->offset.empty() ||
      std::ranges::any_of(factors->scales, varies))
    return {stage};

  const arith::Facts facts = stage.facts();
  const auto range = [&](const Quantized& q) {
    return facts.bounds(q.stored) - facts.bounds(q.zero);
  };
  if (!(range(*a) * range(*b) * facts.bounds(product(extents_of(depth)))).fits(kInt32)) return {};
  const Expr term = factors->integer(0, stage) * factors->integer(1, stage);
  const Loops points = stage.spatial_loops();
  const Nest sum = constants.new_reduction(stage.name, BinaryOp::kAdd, points, depth, term);
  Expr value = factors->scaled(cast(kFloat32, read_of(sum, points)));
  const Expr start = stage.init.as<Store>()->value;
  if (!start.as<FloatImm>() || start.as<FloatImm>()->value != 0) value = start + value;
  const Stmt scaling = store(step.buffers[0], step.indices, value);
  return {sum, make_map_stage(stage.name + "_scaled", points, scaling)};
}

}  // namespace

bool sum_as_integers(Run& run, Constants& constants, const Target& target) {
  if (dot_instructions(target).empty()) return false;
  Pads pads;
  std::vector<Nest> stages;
  bool has_changed = false;
  for (const Nest& stage : run.stages) {
    if (pads_a_decoding(stage) && !run.shares(result_of(stage)))
      pads.emplace(result_of(stage), stage);
    const std::vector<Nest> replacement =
        constants.is_constant(stage) ? std::vector<Nest>{} : as_integers(stage, pads, constants);
    has_changed |= !replacement.empty();
    if (replacement.empty()) stages.push_back(stage);
    stages.insert(stages.end(), replacement.begin(), replacement.end());
  }
  run.stages = std::move(stages);
  return has_changed;
}

}  // namespace tenloom::graph
