#include "autoschedule/stage.h"

#include <algorithm>

#include "autoschedule/explain.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace ir;
using schedule::Nest;

namespace {

bool is_plain_reduction(const Nest& stage) {
  const Combine& step = *stage.body.as<Combine>();
  const auto sets = [&](const Stmt& s, const BufferRef& buffer) {
    return s.as<Store>() && s.as<Store>()->buffer == buffer &&
           same(s.as<Store>()->indices, step.indices);
  };
  const auto is_result = [&](const BufferRef& buffer) { return has(step.buffers, buffer); };
  return !stage.reduction.empty() &&
         std::ranges::equal(statements_of(stage.init), step.buffers, sets) &&
         std::ranges::none_of(buffers_read(stage.body), is_result) &&
         !uses_any(stage.init, stage.reduction_loops());
}

}  // namespace

bool has_empty_loop(const Nest& stage) {
  return std::ranges::any_of(extents_of(stage.loops),
                             [](const Expr& extent) { return as_int(extent).value_or(1) <= 0; });
}

bool is_schedulable(const Nest& stage) {
  const Stmt code = sequence({stage.init, stage.body});
  bool has_vectors = false;
  for_each<ExprNode>(code, [&](const ExprNode& e) { has_vectors |= e.dtype.is_vector(); });
  if (code->has_effects || has_vectors || has_empty_loop(stage)) return false;
  if (stage.body.as<Combine>()) return is_plain_reduction(stage);
  const auto is_store = [](const Stmt& s) { return s.as<Store>() != nullptr; };
  return stage.is_rectangular() && stage.reduction.empty() && !stage.init &&
         !is_empty(stage.body) && std::ranges::all_of(statements_of(stage.body), is_store);
}

Stmt as_sweep(const Nest& stage, const Machine& machine, Notes* notes,
              FunctionRef<Stmt(Nest)> schedule_map) {
  if (stage.body->has_effects || !is_schedulable(unconditional(stage))) return nullptr;
  if (const auto plan = plan_scatter(stage)) {
    if (notes) notes->push_back(explain(*plan, stage));
    return apply(*plan, stage, machine, schedule_map);
  }
  const auto plan = plan_running(stage);
  if (plan && notes) notes->push_back(explain(*plan, stage));
  return plan ? apply(*plan, stage, machine) : nullptr;
}

Stmt with_temporaries(const Stmt& code, const Buffers& outside) {
  Buffers temporaries;
  for (const NodeRef& item : free_items(code)) {
    if (item.as<Buffer>() && !has(outside, item)) temporaries.emplace_back(item.as<Buffer>());
  }
  return allocate(temporaries, code);
}

}  // namespace tenloom::autoschedule
