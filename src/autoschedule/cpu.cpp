#include "autoschedule/cpu.h"

#include <algorithm>

#include "autoschedule/arithmetic.h"
#include "autoschedule/contraction.h"
#include "autoschedule/explain.h"
#include "autoschedule/interleaved.h"
#include "autoschedule/map.h"
#include "autoschedule/masks.h"
#include "autoschedule/prefetch.h"
#include "autoschedule/reduction.h"
#include "autoschedule/rows.h"
#include "autoschedule/stage.h"
#include "autoschedule/steps.h"
#include "autoschedule/windows.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;
using schedule::Schedule;

namespace {

class CpuScheduler {
 public:
  CpuScheduler(Run run, const Machine& machine, Notes* notes)
      : run_(std::move(run)),
        machine_(machine),
        notes_(notes),
        users_(run_),
        code_(run_.stages.size()) {}

  Stmt run() {
    if (run_.level == Run::Level::kFunction) {
      for (size_t i = 0; i < run_.stages.size(); ++i)
        code_[i] = as_sweep(run_.stages[i], machine_, notes_,
                            [this](const Nest& map) { return schedule_plainly(map); });
      fuse_rows(true);
    }
    if (run_.level != Run::Level::kRows) fuse_rows(false);
    for (size_t i = 0; i < run_.stages.size(); ++i) {
      if (!code_[i]) schedule_stage(i);
    }
    return sequence(code_);
  }

 private:
  /// Last stages first, since a chain is found from its end.
  void fuse_rows(bool with_contractions) {
    if (run_.stages.size() < 2) return;
    std::vector<bool> is_free(run_.stages.size());
    for (size_t i = 0; i < is_free.size(); ++i) {
      const Nest& stage = run_.stages[i];
      is_free[i] = !code_[i] && is_usual(stage) &&
                   (with_contractions || !Offers::of(stage, machine_).contraction_wins());
    }
    for (size_t last = is_free.size(); last-- > 0;) {
      auto plan = is_free[last] ? plan_rows(run_, users_, last, is_free, machine_) : std::nullopt;
      if (!plan) continue;
      for (const size_t member : plan->members) {
        is_free[member] = false;
        code_[member] = sequence({});
      }
      const std::vector<Nest> checks = run_.level == Run::Level::kFunction
                                           ? bound_by_mask(*plan, machine_)
                                           : std::vector<Nest>{};
      note(*plan);
      Machine one_core = machine_;
      one_core.threads = 1;
      one_core.has_one_core = true;
      Run tile{plan->stages, {}, plan->has_contractions ? Run::Level::kPanel : Run::Level::kRows};
      for (const Nest& stage : tile.stages) {
        for_each<Buffer>(sequence({stage.init, stage.body}), [&](const Buffer& buffer) {
          if (!has(plan->temporaries, BufferRef(&buffer))) tile.shared.emplace_back(&buffer);
        });
      }
      const Stmt code = CpuScheduler(tile, one_core, notes_).run();
      Stmts steps = transformed(checks, [this](const Nest& s) { return schedule_plainly(s); });
      steps.push_back(
          apply(*plan, with_temporaries(prefetch_next_tile(*plan, code, machine_), tile.shared)));
      code_[last] = sequence(steps);
    }
  }

  template <class... Parts>
  void note(const Parts&... plan) const {
    if (notes_) notes_->push_back(explain(plan...));
  }

  void schedule_stage(size_t i) {
    const Nest& stage = run_.stages[i];
    if (!is_usual(stage)) {
      if (notes_)
        notes_->push_back(
            concat(stage.name, " fits no strategy, and runs as written, on threads."));
      Schedule s(stage.to_stmt());
      parallelize(s, vars_of(stage.spatial_loops()));
      code_[i] = s.root();
      return;
    }
    const Offers offers = Offers::of(stage, machine_);
    if (offers.contraction && offers.contraction_wins()) {
      schedule_contraction(i, offers.grouped, *offers.contraction);
    } else {
      code_[i] = schedule_plainly(stage);
    }
    if (notes_ && offers.reduction) notes_->back() += explain(offers);
  }

  Stmt schedule_plainly(Nest stage) const {
    if (run_.level != Run::Level::kFunction) hoist_reciprocals(stage, machine_);
    Schedule s(stage.to_stmt());
    if (stage.is_rectangular()) merge_loops(s, stage.name);
    Nest merged = s.nest(stage.name);
    if (merged.reduction.empty()) {
      if (const auto spelled_out = by_members(merged)) {
        s = Schedule(spelled_out->to_stmt());
        merged = s.nest(stage.name);
      }
      const MapPlan plan = plan_map(merged, machine_);
      note(plan, merged);
      apply(plan, s, stage.name);
      if (run_.level == Run::Level::kFunction && !plan.tile_loop)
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
    if (first_look.turns_rows_first) {
      for (const Expr& operand :
           operands_of(stage, first_look.column_loop, first_look.row_loop).rows)
        code.push_back(schedule_plainly(turn_rows_once(stage, operand)));
    }

    // With an epilogue, the stage waits for its only reader's turn.
    const BufferRef result = stage.body.as<Combine>()->buffers[0];
    const std::vector<size_t>& users = users_.readers(result);
    const bool is_free = users.size() == 1 && !code_[users[0]];
    const Stmt epilogue_code = is_free ? as_epilogue(run_.stages[users[0]], stage) : nullptr;
    std::optional<Epilogue> epilogue;
    if (epilogue_code) epilogue = Epilogue{run_.stages[users[0]], has(run_.shared, result)};

    Schedule s(stage.to_stmt());
    merge_loops(s, stage.name, epilogue_code);
    const auto plan = plan_contraction(s.nest(stage.name), machine_);
    if (plan) note(*plan, s.nest(stage.name), epilogue, machine_);
    if (plan) apply(*plan, s, stage.name, epilogue);
    code.push_back(plan ? s.root() : schedule_plainly(stage));
    code_[plan && epilogue ? users[0] : i] = sequence(code);
  }

  Run run_;
  const Machine& machine_;
  Notes* notes_;
  Users users_;
  Stmts code_;
};

}  // namespace

Stmt schedule_for_cpu(Run run, const Machine& machine, Notes* notes) {
  return CpuScheduler(std::move(run), machine, notes).run();
}

}  // namespace tenloom::autoschedule
