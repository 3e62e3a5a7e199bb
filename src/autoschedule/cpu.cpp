#include "autoschedule/cpu.h"

#include <algorithm>

#include "autoschedule/arithmetic.h"
#include "autoschedule/concatenations.h"
#include "autoschedule/contraction.h"
#include "autoschedule/explain.h"
#include "autoschedule/finite.h"
#include "autoschedule/interleaved.h"
#include "autoschedule/map.h"
#include "autoschedule/margins.h"
#include "autoschedule/masks.h"
#include "autoschedule/offers.h"
#include "autoschedule/panels.h"
#include "autoschedule/prefetch.h"
#include "autoschedule/reduction.h"
#include "autoschedule/rows.h"
#include "autoschedule/stage.h"
#include "autoschedule/steps.h"
#include "autoschedule/windows.h"
#include "graph/access.h"
#include "graph/fallbacks.h"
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
      : run_(std::move(run)), machine_(machine), notes_(notes), offers_(run_.stages.size()) {}

  /// Earlier strategies have the first pick: scatters and running totals, tiles of rows with
  /// contractions, triangular products, other tiles of rows, and then single stages.
  Stmt run() {
    Grouper grouper(run_);
    if (run_.level == Run::Level::kFunction) {
      grouper.offer_from_first([this](Group& group) {
        return as_sweep(group.last(), machine_, notes_,
                        [this](const Nest& map) { return schedule_plainly(map); });
      });
      grouper.offer_from_last([this](Group& group) { return as_rows(group, true); });
      grouper.offer_from_last([this](Group& group) { return as_triangle(group); });
    }
    if (run_.level != Run::Level::kRows)
      grouper.offer_from_last([this](Group& group) { return as_rows(group, false); });
    grouper.offer_from_first([&](Group& group) {
      const Expr flag = guarding_flag(group.last(), run_, grouper.users());
      const Stmt code = schedule_stage(group);
      // A stage that only a fallback reads runs only if the flag is set, unless it has taken an
      // epilogue, whose result is always needed.
      return flag && group.members().size() == 1 ? if_then(flag, code) : code;
    });
    return grouper.code();
  }

 private:
  const Offers& offers_for(size_t position) {
    std::optional<Offers>& known = offers_[position];
    if (!known) known = Offers::of(run_.stages[position], machine_);
    return *known;
  }

  Stmt as_rows(Group& group, bool with_contractions) {
    const auto offers = [this](size_t i) -> const Offers& { return offers_for(i); };
    const auto may_join = [&](size_t i) {
      return is_schedulable(run_.stages[i]) && (with_contractions || !offers(i).contraction_wins());
    };
    auto plan = plan_rows(group, {may_join, offers}, machine_);
    if (!plan) return nullptr;
    if (plan->costs.gain() <= 0) {
      if (notes_ && (plan->has_contractions || !with_contractions)) note(*plan);
      return nullptr;
    }
    group = plan->group;
    return schedule_tiles(*plan);
  }

  /// Schedules a contraction whose mask ends its sums early, as in a product with a triangular
  /// matrix. Null for any other stage.
  Stmt as_triangle(const Group& group) {
    const Nest& stage = group.last();
    if (!has_choices(stage) || !is_schedulable(stage) ||
        !offers_for(group.members()[0]).contraction_wins())
      return nullptr;
    // The last axis is not tried, since tiles along it would leave the contraction no rows.
    for (size_t axis = 0; axis + 1 < stage.spatial_loops().size(); ++axis) {
      auto plan = plan_rows_alone(group, axis);
      if (plan) bound_by_mask(*plan, machine_);
      if (plan && plan->is_masked) return schedule_tiles(*plan);
    }
    return nullptr;
  }

  Stmt schedule_tiles(const RowsPlan& plan) const {
    note(plan);
    const Machine one_core = machine_.one_core();
    Run tile{plan.stages, {}, plan.has_contractions ? Run::Level::kPanel : Run::Level::kRows};
    for (const Nest& stage : tile.stages) {
      for_each<Buffer>(sequence({stage.init, stage.body}), [&](const Buffer& buffer) {
        if (!has(plan.temporaries, BufferRef(&buffer))) tile.shared.emplace_back(&buffer);
      });
    }
    const Stmt code = CpuScheduler(tile, one_core, notes_).run();
    Stmts steps = transformed(plan.checks, [this](const Nest& s) { return schedule_plainly(s); });
    steps.push_back(
        apply(plan, with_temporaries(prefetch_next_tile(plan, code, machine_), tile.shared)));
    return sequence(steps);
  }

  template <class... Parts>
  void note(const Parts&... plan) const {
    if (notes_) notes_->push_back(explain(plan...));
  }

  Stmt schedule_stage(Group& group) {
    const Nest& stage = group.last();
    if (!is_schedulable(stage)) {
      if (notes_)
        notes_->push_back(
            concat(stage.name, " fits no strategy, and runs as written, on threads."));
      Schedule s(stage.to_stmt());
      parallelize(s, vars_of(stage.spatial_loops()));
      return s.root();
    }
    const Offers& offers = offers_for(group.members()[0]);
    Stmt code = offers.contraction && offers.contraction_wins()
                    ? schedule_contraction(group, offers.grouped, *offers.contraction)
                    : schedule_plainly(stage);
    if (notes_ && offers.reduction) notes_->back() += explain(offers);
    return code;
  }

  /// Schedules the stage by itself, as a map or as a reduction with no register tile.
  Stmt schedule_plainly(Nest stage) const {
    if (run_.level != Run::Level::kFunction) hoist_reciprocals(stage, machine_);
    Schedule s(stage.to_stmt());
    // With one row, a sum over packed panels is no contraction. Its columns are split by the
    // panels' width, so that each panel is a strip of vectors.
    if (const VarRef column = stage.reduction.empty() ? nullptr : column_of_panels(stage)) {
      s.split(column, panels_in(stage.body)->buffer->shape.back());
    } else if (stage.is_rectangular()) {
      merge_loops(s, stage.name);
    }
    Nest merged = s.nest(stage.name);
    if (merged.reduction.empty()) {
      if (const std::vector<Nest> parts = split_concatenation(merged); !parts.empty())
        return sequence(transformed(parts, [this](const Nest& p) { return schedule_plainly(p); }));
      if (const auto parts = peel_last_group(merged))
        return sequence({schedule_plainly(parts->body), schedule_plainly(parts->tail)});
      if (const auto unrolled = unroll_groups(merged)) {
        s = Schedule(unrolled->to_stmt());
        merged = s.nest(stage.name);
      }
      const MapPlan plan = plan_map(merged, machine_);
      note(plan, merged);
      apply(plan, s, stage.name);
      if (run_.level == Run::Level::kFunction && !plan.tile_loop)
        return prefetch_streams(s.root(), machine_);
    } else {
      const ReductionPlan plan = plan_reduction(merged, machine_);
      note(plan, merged, machine_);
      apply(plan, s, stage.name, machine_);
      if (plan.prefetches) return prefetch_next_rows(plan, merged, s.root(), machine_);
      if (panels_in(merged.body)) return prefetch_panels(s.root());
    }
    return s.root();
  }

  /// `first_plan` picks the operands to compute beforehand. The stage is planned again after that.
  Stmt schedule_contraction(Group& group, Nest stage, const ContractionPlan& first_plan) const {
    Stmts code;
    const Operands operands = operands_of(stage, first_plan.column_loop, first_plan.row_loop);
    for (const Expr& operand : joined({operands.columns, operands.rows})) {
      if (const auto input = compute_windows_once(stage, operand))
        code.push_back(schedule_plainly(*input));
    }
    if (first_plan.transposes_rows_first) {
      for (const Expr& operand :
           operands_of(stage, first_plan.column_loop, first_plan.row_loop).rows)
        code.push_back(schedule_plainly(transpose_rows_once(stage, operand)));
    }

    const auto quick = run_.level == Run::Level::kFunction ? without_nans(stage) : std::nullopt;
    if (quick) {
      for (const Nest& check : quick->checks) code.push_back(schedule_plainly(check));
    }

    const std::optional<Epilogue> epilogue = group.epilogue(stage);
    Stmt tiles = in_tiles(stage, epilogue, true);
    if (tiles && epilogue) group.take(*epilogue);
    if (const Stmt quick_tiles = tiles && quick ? in_tiles(quick->stage, epilogue, false) : nullptr)
      tiles = if_then(all_of(transformed(quick->checks, check_passes)), quick_tiles, tiles);
    if (const auto margins =
            tiles ? Margins::of(stage, first_plan, run_, machine_) : std::nullopt) {
      tiles = margins->skipped_in(tiles);
      if (notes_) notes_->back() += " It skips the taps that read only padding.";
      code.push_back(schedule_plainly(margins->check));
    }
    code.push_back(tiles ? tiles : schedule_plainly(stage));
    return sequence(code);
  }

  /// Null if the stage turns out to be no contraction.
  Stmt in_tiles(const Nest& stage, const std::optional<Epilogue>& epilogue, bool is_noted) const {
    Schedule s(stage.to_stmt());
    merge_loops(s, stage.name, epilogue ? epilogue->code : nullptr);
    const auto plan = plan_contraction(s.nest(stage.name), machine_);
    if (!plan) return nullptr;
    if (is_noted) note(*plan, s.nest(stage.name), epilogue, machine_);
    apply(*plan, s, stage.name, epilogue);
    return s.root();
  }

  Run run_;
  const Machine& machine_;
  Notes* notes_;
  std::vector<std::optional<Offers>> offers_;  // For each stage, once they have been asked for.
};

}  // namespace

Stmt schedule_for_cpu(Run run, const Machine& machine, Notes* notes) {
  return CpuScheduler(std::move(run), machine, notes).run();
}

}  // namespace tenloom::autoschedule
