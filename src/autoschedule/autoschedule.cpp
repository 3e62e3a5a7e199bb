#include "autoschedule/autoschedule.h"

#include <algorithm>
#include <unordered_set>

#include "arith/dependence.h"
#include "autoschedule/cpu.h"
#include "autoschedule/explain.h"
#include "autoschedule/fusion.h"
#include "autoschedule/gpu/gpu.h"
#include "autoschedule/stage.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace ir;
using schedule::Nest;

namespace {

/// Script's word that an axis is spatial is not taken on trust.
bool has_independent_points(const Nest& stage, const Stmt& code) {
  if (code->has_effects && contains<Return>(code)) return false;
  arith::Facts facts;
  const Vars points = vars_of(nontrivial(stage.spatial_loops()));
  return std::ranges::all_of(arith::outputs_of(code), [&](const BufferRef& buffer) {
    const arith::Accesses accesses = arith::accesses_in(code, buffer);
    return arith::separating_loops(accesses, points, facts).size() == points.size();
  });
}

/// The stage that `code` is, if nobody has scheduled it and it may be.
std::optional<Nest> as_stage(const Stmt& code) {
  std::optional<Nest> stage = Nest::of_stage(code);
  if (!stage || !has_independent_points(*stage, code)) return std::nullopt;
  const auto follows_steps = [&](const Loop& loop) {
    return uses_any(loop.extent, stage->reduction_loops());
  };
  if (std::ranges::any_of(stage->spatial_loops(), follows_steps)) return std::nullopt;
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

/// Schedules each run of stages in which no buffer is written once it has been used.
class RunScheduler {
 public:
  RunScheduler(const PrimFunc& func, const Machine& machine, Notes* notes)
      : machine_(machine), notes_(notes) {
    flatten(func.body);
    lives_ = lifetimes_in(parts_);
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
                                 : schedule_for_cpu(std::move(graph), machine_, notes_));
  }

  const Machine& machine_;
  Notes* notes_;
  Stmts parts_;
  std::unordered_set<BufferRef> temporaries_;
  Lifetimes lives_;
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
