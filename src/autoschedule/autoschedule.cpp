#include "autoschedule/autoschedule.h"

#include <algorithm>
#include <unordered_set>

#include "autoschedule/access.h"
#include "autoschedule/contraction.h"
#include "autoschedule/fusion.h"
#include "autoschedule/map.h"
#include "autoschedule/reduction.h"
#include "autoschedule/steps.h"
#include "autoschedule/windows.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace ir;
using schedule::Nest;
using schedule::Schedule;

namespace {

std::optional<Graph> graph_of(const PrimFunc& func) {
  Graph graph;
  for (const NodeRef& param : func.params) {
    if (param.as<Buffer>()) graph.parameters.emplace_back(param.as<Buffer>());
  }
  const auto* scope = func.body.as<Allocate>();
  std::unordered_set<BufferRef> touched;
  for (const Stmt& s : statements_of(scope ? scope->body : func.body)) {
    std::optional<Nest> stage = Nest::of_stage(s);
    if (!stage) return std::nullopt;
    for (const BufferRef& buffer : buffers_read(s)) touched.insert(buffer);
    for (const BufferRef& buffer : buffers_written(s)) {
      if (!touched.insert(buffer).second) return std::nullopt;
    }
    graph.stages.push_back(std::move(*stage));
  }
  return graph;
}

/// Whether the strategies apply: some points, no calls out, and assignments or one combination.
bool is_usual(const Nest& stage) {
  const auto is_store = [](const Stmt& s) { return s.as<Store>() != nullptr; };
  const auto is_empty_loop = [](const Expr& extent) { return as_int(extent).value_or(1) <= 0; };
  return (stage.is_rectangular() || stage.body.as<Combine>()) && !stage.body->has_effects &&
         !(stage.init && stage.init->has_effects) &&
         std::ranges::none_of(extents_of(stage.loops), is_empty_loop) &&
         (stage.body.as<Combine>() ? !stage.reduction.empty() && stage.init
                                   : stage.reduction.empty() && !stage.init &&
                                         std::ranges::all_of(statements_of(stage.body), is_store));
}

class GraphScheduler {
 public:
  GraphScheduler(Graph graph, const Machine& machine)
      : graph_(std::move(graph)),
        machine_(machine),
        readers_(graph_.readers()),
        code_(graph_.stages.size()) {}

  Stmt run() {
    for (size_t i = 0; i < graph_.stages.size(); ++i) {
      if (!code_[i]) schedule_stage(i);
    }
    return sequence(code_);
  }

 private:
  void schedule_stage(size_t i) {
    const Nest& stage = graph_.stages[i];
    if (!is_usual(stage)) {
      Schedule s(stage.to_stmt());
      parallelize(s, vars_of(stage.spatial_loops()));
      code_[i] = s.root();
    } else if (const auto plan = plan_contraction(stage, machine_)) {
      schedule_contraction(i, *plan);
    } else {
      code_[i] = schedule_plainly(stage);
    }
  }

  Stmt schedule_plainly(const Nest& stage) const {
    Schedule s(stage.to_stmt());
    if (stage.is_rectangular()) merge_loops(s, stage.name);
    const Nest merged = s.nest(stage.name);
    if (merged.reduction.empty()) {
      apply(plan_map(merged, machine_), s, stage.name);
    } else {
      apply(plan_reduction(merged, machine_), s, stage.name, machine_);
    }
    return s.root();
  }

  void schedule_contraction(size_t i, const ContractionPlan& first_look) {
    Nest stage = graph_.stages[i];
    Stmts code;
    const Operands operands = operands_of(stage, first_look.column_loop, first_look.row_loop);
    for (const Expr& operand : joined({operands.columns, operands.rows})) {
      if (const auto input = compute_windows_once(stage, operand))
        code.push_back(schedule_plainly(*input));
    }

    // With an epilogue, the stage waits for its only reader's turn.
    const BufferRef result = stage.body.as<Combine>()->buffers[0];
    const std::vector<size_t>& users = readers_[result];
    const bool is_free = users.size() == 1 && !code_[users[0]];
    const Stmt epilogue_code = is_free ? as_epilogue(graph_.stages[users[0]], stage) : nullptr;
    std::optional<Epilogue> epilogue;
    if (epilogue_code) epilogue = Epilogue{graph_.stages[users[0]], has(graph_.parameters, result)};

    Schedule s(stage.to_stmt());
    merge_loops(s, stage.name, epilogue_code);
    const auto plan = plan_contraction(s.nest(stage.name), machine_);
    if (plan) apply(*plan, s, stage.name, epilogue);
    code.push_back(plan ? s.root() : schedule_plainly(stage));
    code_[plan && epilogue ? users[0] : i] = sequence(code);
  }

  Graph graph_;
  const Machine& machine_;
  std::unordered_map<BufferRef, std::vector<size_t>> readers_;
  Stmts code_;
};

}  // namespace

PrimFuncRef autoschedule(const PrimFuncRef& func, const Machine& machine) {
  std::optional<Graph> graph = graph_of(*func);
  if (!graph) return func;
  widen_half_sums(*graph);
  inline_stages(*graph);
  const Stmt body = GraphScheduler(std::move(*graph), machine).run();
  Buffers temporaries;
  for (const NodeRef& item : free_items(body)) {
    if (item.as<Buffer>() && !has(func->params, item)) temporaries.emplace_back(item.as<Buffer>());
  }
  return with(*func, [&](PrimFunc& scheduled) { scheduled.body = allocate(temporaries, body); });
}

}  // namespace tenloom::autoschedule
