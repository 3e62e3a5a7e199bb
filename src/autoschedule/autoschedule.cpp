#include "autoschedule/autoschedule.h"

#include <algorithm>
#include <unordered_set>

#include "arith/dependence.h"
#include "autoschedule/access.h"
#include "autoschedule/arithmetic.h"
#include "autoschedule/contraction.h"
#include "autoschedule/explain.h"
#include "autoschedule/fusion.h"
#include "autoschedule/gpu/gpu.h"
#include "autoschedule/map.h"
#include "autoschedule/prefetch.h"
#include "autoschedule/reduction.h"
#include "autoschedule/rows.h"
#include "autoschedule/stage.h"
#include "autoschedule/steps.h"
#include "autoschedule/windows.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace ir;
using schedule::Nest;
using schedule::Schedule;

namespace {

/// Script's word that an axis is spatial is not taken on trust.
bool has_independent_points(const Nest& stage, const Stmt& code) {
  if (code->has_effects && contains<Return>(code)) return false;
  arith::Facts facts;
  const Vars points = vars_of(stage.spatial_loops());
  return std::ranges::all_of(arith::outputs_of(code), [&](const BufferRef& buffer) {
    const arith::Accesses accesses = arith::accesses_in(code, buffer);
    return arith::separating_loops(accesses, points, facts).size() == points.size();
  });
}

/// The stage that `code` is, if nobody has scheduled it and it may be.
std::optional<Nest> as_stage(const Stmt& code) {
  std::optional<Nest> stage = Nest::of_stage(code);
  if (!stage || !has_independent_points(*stage, code)) return std::nullopt;
  if (const auto* step = stage->body.as<Combine>();
      step && !stage->init &&
      !uses_any(load(step->buffers[0], step->indices), stage->reduction_loops())) {
    // It goes on from what is there.
    stage->init = sequence(transformed(step->buffers, [&](const BufferRef& b) {
      return store(b, step->indices, load(b, step->indices));
    }));
  }
  return stage;
}

/// `code` with an allocation for each buffer that it uses and that is not `outside`.
Stmt with_temporaries(const Stmt& code, const Buffers& outside) {
  Buffers temporaries;
  for (const NodeRef& item : free_items(code)) {
    if (item.as<Buffer>() && !has(outside, item)) temporaries.emplace_back(item.as<Buffer>());
  }
  return allocate(temporaries, code);
}

class GraphScheduler {
 public:
  GraphScheduler(Graph graph, const Machine& machine, Notes* notes)
      : graph_(std::move(graph)),
        machine_(machine),
        notes_(notes),
        readers_(graph_.readers()),
        code_(graph_.stages.size()) {}

  Stmt run() {
    if (graph_.level == Graph::Level::kFunction) {
      for (size_t i = 0; i < graph_.stages.size(); ++i)
        code_[i] = as_sweep(graph_.stages[i], machine_, notes_,
                            [this](const Nest& map) { return schedule_plainly(map); });
      fuse_rows(true);
    }
    if (graph_.level != Graph::Level::kRows) fuse_rows(false);
    for (size_t i = 0; i < graph_.stages.size(); ++i) {
      if (!code_[i]) schedule_stage(i);
    }
    return sequence(code_);
  }

 private:
  /// Last stages first, since a chain is found from its end.
  void fuse_rows(bool with_contractions) {
    if (graph_.stages.size() < 2) return;
    std::vector<bool> is_free(graph_.stages.size());
    for (size_t i = 0; i < is_free.size(); ++i) {
      const Nest& stage = graph_.stages[i];
      is_free[i] = !code_[i] && is_usual(stage) &&
                   (with_contractions || !plan_contraction(as_contraction(stage), machine_));
    }
    for (size_t last = is_free.size(); last-- > 0;) {
      const auto plan =
          is_free[last] ? plan_rows(graph_, readers_, last, is_free, machine_) : std::nullopt;
      if (!plan) continue;
      for (const size_t member : plan->members) {
        is_free[member] = false;
        code_[member] = sequence({});
      }
      note(*plan);
      Machine one_core = machine_;
      one_core.threads = 1;
      Graph tile{plan->stages, buffers_written(plan->stages.back().body),
                 plan->has_contractions ? Graph::Level::kPanel : Graph::Level::kRows};
      for (const Nest& stage : tile.stages) {
        const auto is_outside = [&](const BufferRef& buffer) {
          return !has(plan->temporaries, buffer);
        };
        std::ranges::copy_if(buffers_read(sequence({stage.init, stage.body})),
                             std::back_inserter(tile.parameters), is_outside);
      }
      const Stmt code = GraphScheduler(tile, one_core, notes_).run();
      code_[last] = apply(
          *plan, with_temporaries(prefetch_next_tile(*plan, code, machine_), tile.parameters));
    }
  }

  template <class... Parts>
  void note(const Parts&... plan) const {
    if (notes_) notes_->push_back(explain(plan...));
  }

  void schedule_stage(size_t i) {
    const Nest& stage = graph_.stages[i];
    if (!is_usual(stage)) {
      if (notes_)
        notes_->push_back(
            concat(stage.name, " fits no strategy, and runs as written, on threads."));
      Schedule s(stage.to_stmt());
      parallelize(s, vars_of(stage.spatial_loops()));
      code_[i] = s.root();
      return;
    }
    const Nest grouped = as_contraction(stage);
    // With only a few rows, dot products cost less than packing would.
    const auto plan = plan_contraction(grouped, machine_);
    if (plan && !plan_reduction(stage, machine_).short_loop) {
      schedule_contraction(i, grouped, *plan);
    } else {
      code_[i] = schedule_plainly(stage);
    }
  }

  Stmt schedule_plainly(Nest stage) const {
    if (graph_.level != Graph::Level::kFunction) hoist_reciprocals(stage, machine_);
    Schedule s(stage.to_stmt());
    if (stage.is_rectangular()) merge_loops(s, stage.name);
    const Nest merged = s.nest(stage.name);
    if (merged.reduction.empty()) {
      const MapPlan plan = plan_map(merged, machine_);
      note(plan, merged);
      apply(plan, s, stage.name);
      if (graph_.level == Graph::Level::kFunction && !plan.tile_loop)
        return prefetch_streams(s.root(), machine_);
    } else {
      const ReductionPlan plan = plan_reduction(merged, machine_);
      note(plan, merged);
      apply(plan, s, stage.name, machine_);
    }
    return s.root();
  }

  void schedule_contraction(size_t i, Nest stage, const ContractionPlan& first_look) {
    Stmts code;
    const Operands operands = operands_of(stage, first_look.column_loop, first_look.row_loop);
    for (const Expr& operand : joined({operands.columns, operands.rows})) {
      if (const auto input = compute_windows_once(stage, operand))
        code.push_back(schedule_plainly(*input));
    }

    if (std::ranges::none_of(joined({operands.columns, operands.rows}),
                             [&](const Expr& e) { return slides(e, stage); }))
      pair_short_products(stage, machine_);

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
    if (plan) note(*plan, s.nest(stage.name), epilogue, machine_);
    if (plan) apply(*plan, s, stage.name, epilogue);
    code.push_back(plan ? s.root() : schedule_plainly(stage));
    code_[plan && epilogue ? users[0] : i] = sequence(code);
  }

  Graph graph_;
  const Machine& machine_;
  Notes* notes_;
  Readers readers_;
  Stmts code_;
};

/// Schedules each run of stages in which no buffer is written once it has been used.
class RunScheduler {
 public:
  RunScheduler(const PrimFunc& func, const Machine& machine, Notes* notes)
      : machine_(machine), notes_(notes) {
    flatten(func.body);
    for (size_t i = 0; i < parts_.size(); ++i) {
      for_each<Buffer>(parts_[i], [&](const Buffer& buffer) {
        lives_.try_emplace(&buffer, i, i).first->second.second = i;
      });
    }
  }

  Stmt run() {
    for (size_t i = 0; i < parts_.size(); ++i) {
      std::optional<Nest> stage = as_stage(parts_[i]);
      const auto is_touched = [&](const BufferRef& buffer) { return touched_.contains(buffer); };
      if (!stage || std::ranges::any_of(buffers_written(parts_[i]), is_touched)) finish_run(i);
      if (!stage) {
        if (notes_ && !machine_.gpu && contains<Block>(parts_[i]))
          notes_->emplace_back(
              "Some blocks run as written: they have a condition, or their points are not known to "
              "be independent.");
        code_.push_back(machine_.gpu ? bind_outer_loops(parts_[i], *machine_.gpu) : parts_[i]);
        continue;
      }
      for_each<Buffer>(parts_[i], [&](const Buffer& buffer) { touched_.insert(&buffer); });
      graph_.stages.push_back(std::move(*stage));
    }
    finish_run(parts_.size());
    return sequence(code_);
  }

 private:
  void flatten(const Stmt& s) {
    if (const auto* scope = s.as<Allocate>()) {
      temporaries_.insert(scope->buffers.begin(), scope->buffers.end());
      flatten(scope->body);
    } else if (s.as<Seq>()) {
      for (const Stmt& part : s.as<Seq>()->seq) flatten(part);
    } else {
      parts_.push_back(s);
    }
  }

  void finish_run(size_t end) {
    const size_t begin = end - graph_.stages.size();
    for (const BufferRef& buffer : std::exchange(touched_, {})) {
      const auto [first, last] = lives_[buffer];
      if (!temporaries_.contains(buffer) || first < begin || last >= end)
        graph_.parameters.push_back(buffer);
    }
    widen_half_sums(graph_);
    const std::vector<std::string> inlined = inline_stages(graph_);
    total_by_rows(graph_);
    if (notes_ && !inlined.empty())
      notes_->push_back(concat("Inlined, which repeats no work: ", join(inlined), '.'));
    Graph graph = std::exchange(graph_, {});
    code_.push_back(machine_.gpu ? schedule_for_gpu(graph, machine_, *machine_.gpu, notes_)
                                 : GraphScheduler(std::move(graph), machine_, notes_).run());
  }

  const Machine& machine_;
  Notes* notes_;
  Stmts parts_;
  std::unordered_set<BufferRef> temporaries_;
  std::unordered_map<BufferRef, std::pair<size_t, size_t>> lives_;
  Graph graph_;
  std::unordered_set<BufferRef> touched_;
  Stmts code_;
};

/// On a GPU, any other scope would make a buffer last for one kernel only.
Stmt in_global_memory(const Stmt& s) {
  const auto* scope = s.as<Allocate>();
  if (!scope) return s.as<Seq>() ? sequence(transformed(s.as<Seq>()->seq, in_global_memory)) : s;
  Substitution globals;
  const Buffers buffers = transformed(scope->buffers, [&](const BufferRef& buffer) -> BufferRef {
    const BufferRef global = with(*buffer, [](Buffer& b) { b.scope = "global"; });
    globals[buffer] = global;
    return global;
  });
  return make<Allocate>(buffers, in_global_memory(substitute(scope->body, globals)));
}

bool has_bound_loop(const Stmt& s) {
  bool found = false;
  for_each<For>(s, [&](const For& loop) { found |= loop.mode == LoopKind::kThread; });
  return found;
}

}  // namespace

PrimFuncRef autoschedule(const PrimFuncRef& func, const Machine& machine, Notes* notes) {
  if (notes) notes->push_back(explain(machine));
  Buffers parameters;
  for (const NodeRef& param : func->params) {
    if (param.as<Buffer>()) parameters.emplace_back(param.as<Buffer>());
  }
  const PrimFuncRef given = with(*func, [&](PrimFunc& f) {
    if (machine.gpu && !has_bound_loop(f.body)) f.body = in_global_memory(f.body);
  });
  const Stmt body = with_temporaries(RunScheduler(*given, machine, notes).run(), parameters);
  return with(*func, [&](PrimFunc& scheduled) { scheduled.body = body; });
}

}  // namespace tenloom::autoschedule
