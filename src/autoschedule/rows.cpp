#include "autoschedule/rows.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "arith/hull.h"
#include "arith/simplify.h"
#include "autoschedule/masks.h"
#include "autoschedule/steps.h"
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

using Positions = std::span<const size_t>;

// How many times over overlapping tiles may compute a producer: in the trial with tiles of one row,
// and in a final plan.
constexpr double kTolerableOverlap = 12;
constexpr double kSmallOverlap = 1.35;
// The number of tiles to aim for, so that threads can divide them, and the fewest that a plan may
// have. Both are fixed, so that no result depends on the number of threads.
constexpr int64_t kTilesToShare = 8;
constexpr int64_t kFewestTiles = 4;
// A factor on the unfused cycles of a chain with a huge temporary, which is kept to tiles even
// where that takes up to this much longer.
constexpr double kPriceOfMemory = 1.5;
// Each thread has a tile of its own, so one with a temporary of more than these bytes must be
// faster than a smaller tile by this factor.
constexpr double kLargeTileBytes = 8 << 20;
constexpr double kPriceOfLargeTiles = 1.2;
// The rows of a tile that pay for a contraction's packing of its columns, which each tile repeats.
constexpr int64_t kRowsToPackFor = 64;

/// Whether the buffer takes far more memory than the run's inputs and outputs together, as a table
/// of all pairs does.
bool is_huge(const Run& run, const BufferRef& buffer) {
  constexpr double kLeastBytes = 32 << 20;
  constexpr double kFarMore = 4;
  if (bytes_of(buffer) <= kLeastBytes) return false;
  double shared = 0;
  for (const BufferRef& other : run.shared) shared += bytes_of(other);
  return bytes_of(buffer) > kFarMore * shared;
}

/// The stage's spatial loops, if they are exactly the subscripts of each of its results.
std::optional<Loops> result_loops(const Run& run, const Nest& stage) {
  Loops loops;
  bool is_plain = stage.guards.empty() && stage.is_rectangular();
  for (const arith::Access& access : arith::accesses_in(sequence({stage.init, stage.body}))) {
    if (!access.writes) continue;
    loops.clear();
    for (const Expr& index : access.indices) {
      const auto loop = std::ranges::find(stage.loops, index, &Loop::var);
      if (loop != stage.loops.end()) loops.push_back(*loop);
    }
    is_plain &=
        vars_of(loops) == vars_of(stage.spatial_loops()) &&
        (run.level != Run::Level::kFunction || same(extents_of(loops), access.buffer->shape));
  }
  return is_plain ? std::optional(loops) : std::nullopt;
}

/// Infers the region of each producer that one tile needs, from the last stage backward, and takes
/// in the producers that are then computed about once.
class Chain {
 public:
  Chain(const Group& last, FunctionRef<bool(size_t)> may_join)
      : plan{last}, run_(last.run()), may_join_(may_join) {}

  RowsPlan plan;
  double tile_bytes = 0;      // The size of one tile's temporaries and result.
  double overlap = 1;         // The most times over that any producer is computed.
  bool saves_a_pass = false;  // Whether more has joined than statistics that are stored anyway.

  /// A tile has one point along each of `axes`, but `rows` along the last of them.
  void follow(const Loops& loops, Positions axes, int64_t rows, double most_overlap) {
    arith::Box box{Exprs(loops.size(), index_constant(0)), extents_of(loops)};
    for (const size_t d : axes) {
      const int64_t step = d == axes.back() ? rows : 1;
      plan.tiles.push_back({copy_var(loops[d].var, "_tile"),
                            arith::simplify(ceil_div(loops[d].extent, step)), LoopKind::kParallel});
      box.origin[d] = plan.tiles.back().var * step;
      box.extents[d] = index_constant(step);
    }
    plan.rows = rows;
    facts_.assume_ranges(plan.tiles);
    const Nest& last = plan.group.last();
    add(last, loops, box);
    tile_bytes = volume(box.extents) * static_cast<double>(result_of(last)->dtype.bytes());
    plan.group.grow([&](size_t producer) {
      return may_join_(producer) && joins(run_.stages[producer], most_overlap);
    });
    std::ranges::reverse(plan.stages);
  }

 private:
  bool joins(const Nest& stage, double most_overlap) {
    const Buffers results = buffers_written(stage.body);
    const auto loops = result_loops(run_, stage);
    if (!loops || starts_another_chain(stage)) return false;
    arith::Accesses needs;
    for (const Nest& member : plan.stages) {
      for (const BufferRef& buffer : results)
        std::ranges::move(arith::accesses_in(member.to_stmt(), buffer), std::back_inserter(needs));
    }
    if (needs.empty()) return false;
    const Exprs shape = extents_of(*loops);
    const arith::Box box = arith::hull_of(needs, shape, facts_);
    if (!std::ranges::all_of(results, [this](const BufferRef& b) { return plan.group.keeps(b); })) {
      // A result that is also used outside the group is written to its full buffer, each element by
      // exactly one tile.
      const auto share = share_of(shape, box);
      if (!share) return false;
      if (volume(share->extents) > static_cast<double>(plan.rows)) {
        if (!stage.reduction.empty() || run_.level != Run::Level::kFunction) return false;
        saves_a_pass = true;
        tile_bytes += volume(share->extents) * static_cast<double>(results[0]->dtype.bytes());
      }
      add(stage, *loops, *share);
      return true;
    }
    const double repeats = volume(box.extents) * volume(extents_of(plan.tiles)) / volume(shape);
    if (repeats > most_overlap || same(box.extents, shape)) return false;
    overlap = std::max(overlap, repeats);
    saves_a_pass = true;
    add(stage, *loops, box);
    for (const BufferRef& whole : results) {
      const BufferRef part = with(*whole, [&](Buffer& b) { b.shape = box.extents; });
      for (Nest& member : plan.stages) {
        for (Stmt* code : {&member.init, &member.body})
          *code = arith::on_part(*code, whole, part, box.origin);
      }
      plan.temporaries.push_back(part);
      tile_bytes += volume(box.extents) * static_cast<double>(whole->dtype.bytes());
    }
    return true;
  }

  /// Whether the stage makes a small result from huge temporaries that no member reads. Those are
  /// better tiled in a chain of their own than added to these tiles.
  bool starts_another_chain(const Nest& stage) const {
    const auto is_read_here = [this](const BufferRef& buffer) {
      return std::ranges::any_of(plan.group.members(), [&](size_t member) {
        return uses(run_.stages[member].body, buffer);
      });
    };
    Buffers sources = buffers_read(stage.body);
    std::erase_if(sources, [this](const BufferRef& b) { return !is_huge(run_, b); });
    return !is_huge(run_, result_of(stage)) && !sources.empty() &&
           std::ranges::none_of(sources, is_read_here);
  }

  /// A box around `needed`, if there is one that gives each point of `shape` to exactly one tile.
  std::optional<arith::Box> share_of(const Exprs& shape, arith::Box needed) {
    Loops tiles = nontrivial(plan.tiles);
    for (size_t d = 0; d < shape.size(); ++d) {
      const auto tile =
          std::ranges::find_if(tiles, [&](const Loop& l) { return uses(needed.origin[d], l.var); });
      if (tile == tiles.end()) {
        needed.origin[d] = index_constant(0);
        needed.extents[d] = shape[d];
        continue;
      }
      const auto [step, rest] = arith::Polynomial::of(needed.origin[d]).stepping(tile->var);
      if (step < 1 || rest != 0 ||
          !arith::can_prove(
              le(needed.extents[d], step) & eq(tile->extent, ceil_div(shape[d], step)), facts_))
        return std::nullopt;
      needed.extents[d] = index_constant(step);
      tiles.erase(tile);
    }
    return tiles.empty() ? std::optional(needed) : std::nullopt;
  }

  /// Adds the stage to the plan, restricted to its points in the box.
  void add(Nest stage, const Loops& loops, const arith::Box& box) {
    Substitution points;
    for (size_t d = 0; d < loops.size(); ++d) {
      const Expr first = arith::simplify(max(box.origin[d], 0), facts_);
      const Expr count =
          arith::simplify(min(box.origin[d] + box.extents[d], loops[d].extent) - first, facts_);
      Expr& extent = stage.loops[stage.position(loops[d].var)].extent;
      if (same(count, box.extents[d]) || is_constant(count)) {
        extent = count;
      } else if (arith::can_prove(le(expanded(box.extents[d]), max(expanded(count), 0)), facts_)) {
        extent = box.extents[d];
      } else {
        extent = min(sized(count, estimate(box.extents[d])), box.extents[d]);
      }
      points[loops[d].var] = first + loops[d].var;
    }
    stage.init = substitute(stage.init, points);
    stage.body = substitute(stage.body, points);
    plan.stages.push_back(std::move(stage));
  }

  /// `e` with the plan's named sizes replaced by their values.
  Expr expanded(Expr e) {
    for (auto size = plan.sizes.rbegin(); size != plan.sizes.rend(); ++size)
      e = substitute(e, {{size->first, size->second}});
    return arith::simplify(e, facts_);
  }

  /// A named size for a count that is `typical` except in the tiles at the edges.
  Expr sized(const Expr& count, int64_t typical) {
    const Expr value = max(count, 0);
    for (const auto& [var, known] : plan.sizes) {
      if (same(known, value)) return var;
    }
    return plan.sizes.emplace_back(make<Var>(kIndex, "rows", kInt64, true, typical), value).first;
  }

  const Run& run_;
  FunctionRef<bool(size_t)> may_join_;
  arith::Facts facts_;
};

/// At most `wanted`, and a divisor of the extent if one comes close.
int64_t even_rows(const Expr& extent, int64_t wanted) {
  const int64_t count = as_int(extent).value_or(0);
  for (int64_t rows = wanted; count > 0 && 2 * rows > wanted; --rows) {
    if (count % rows == 0) return rows;
  }
  return wanted;
}

/// How many rows of the stage read one row of a temporary, as the channels of a group norm do.
int64_t group_of(const Loop& rows, const Nest& stage, const Buffers& parameters) {
  int64_t size = 1;
  for_each<Load>(stage.body, [&](const Load& read) {
    if (!has(parameters, read.buffer)) size = std::max(size, divisor_of(rows, &read));
  });
  return is_int(rows.extent % size, 0) ? size : 1;
}

/// The tile heights that are worth trying, from a trial with tiles of one row.
std::vector<int64_t> tile_heights(const Chain& trial, const Expr& extent, bool has_contractions,
                                  const Machine& machine) {
  const auto fitting = [&](int64_t bytes) {
    return static_cast<int64_t>(static_cast<double>(bytes) / trial.tile_bytes);
  };
  // Overlapping tiles are 16 times as tall as their halo, as far as the second-level cache allows.
  const int64_t overlapping =
      std::min(static_cast<int64_t>((trial.overlap - 1) * 16), 2 * fitting(machine.l2_bytes / 2));
  const int64_t cached = fitting(machine.l2_bytes * 2 / 3);
  std::vector<int64_t> heights{std::max(fitting(machine.row_tile_bytes), overlapping)};
  // A tile that outgrows the cache may still gain by packing less often.
  if (has_contractions) heights = {cached, std::max(cached, kRowsToPackFor)};
  // If that tile would be large, a shorter one is tried too, which may still pack seldom enough.
  if (has_contractions && trial.tile_bytes * kRowsToPackFor > kLargeTileBytes)
    heights.push_back(kRowsToPackFor / 4);
  const auto all_rows = static_cast<int64_t>(std::min(volume(extents_of(trial.plan.tiles)), 1e15));
  for (int64_t& rows : heights) {
    rows = std::clamp<int64_t>(std::min(rows, all_rows / kTilesToShare), 1, estimate(extent));
    rows = even_rows(extent, rows);
  }
  heights.erase(std::ranges::unique(heights).begin(), heights.end());
  return heights;
}

FusionCosts costs_of(const RowsPlan& plan, StageFacts stage_facts, const Machine& machine) {
  const std::vector<Offers> parts = transformed(
      plan.stages, [&](const Nest& part) { return Offers::of(part, machine.one_core()); });
  const Chained tiles{transformed(parts, [](const Offers& part) { return &part; }),
                      volume(extents_of(plan.tiles))};
  const Chained wholes{
      transformed(plan.group.members(), [&](size_t i) { return &stage_facts.offers(i); })};
  const Buffers stored = plan.group.temporaries();
  FusionCosts costs = FusionCosts::of(tiles, wholes, joined({plan.temporaries, stored}), machine);
  if (std::ranges::any_of(stored, [&](const BufferRef& b) { return is_huge(plan.group.run(), b); }))
    costs.apart *= kPriceOfMemory;
  if (std::ranges::any_of(plan.temporaries, [](auto& b) { return bytes_of(b) > kLargeTileBytes; }))
    costs.fused *= kPriceOfLargeTiles;
  return costs;
}

/// Plans with tiles along `axes`, which are among the last stage's `loops`.
std::vector<RowsPlan> plans_along(const Group& last, const Loops& loops, Positions axes,
                                  StageFacts stage_facts, const Machine& machine) {
  // From here on, a group counts as one row.
  const int64_t group = group_of(loops[axes.back()], last.last(), last.run().shared);
  Chain trial(last, stage_facts.may_join);
  trial.follow(loops, axes, group, kTolerableOverlap);
  if (!trial.saves_a_pass) return {};
  const auto has_contractions = [&](const Chain& chain) {
    return std::ranges::any_of(chain.plan.group.members(),
                               [&](size_t i) { return stage_facts.offers(i).contraction_wins(); });
  };
  const Expr extent = loops[axes.back()].extent / group;
  std::vector<RowsPlan> plans;
  for (const int64_t rows : tile_heights(trial, extent, has_contractions(trial), machine)) {
    // The whole of an axis is the same as one point of the axis before it.
    if (axes.size() > 1 && is_int(extent, rows) && !is_int(extent, 1)) continue;
    Chain chain(last, stage_facts.may_join);
    chain.follow(loops, axes, group * rows, kSmallOverlap);
    RowsPlan& plan = chain.plan;
    if (!chain.saves_a_pass || volume(extents_of(plan.tiles)) < kFewestTiles) continue;
    plan.has_contractions = has_contractions(chain);
    plan.costs = costs_of(plan, stage_facts, machine);
    if (last.run().level == Run::Level::kFunction) bound_by_mask(plan, machine);
    plans.push_back(std::move(plan));
  }
  return plans;
}

/// The axes along which every temporary that the stage reads varies, as long as a tile along them
/// is still contiguous for long. For a softmax over channels, these are the batch and the image's
/// height.
std::vector<size_t> axes_of_statistics(const Nest& stage, const Loops& loops,
                                       const Buffers& parameters) {
  constexpr double kLongRun = 48;  // The fewest elements in the axes that follow a tiled one.
  std::vector<size_t> axes;
  Exprs trailing = extents_of(loops);
  for (size_t d = 0; d < loops.size(); ++d) {
    trailing.erase(trailing.begin());
    if (volume(trailing) < kLongRun) break;
    bool varies = true;
    for_each<Load>(stage.body, [&](const Load& read) {
      varies &= has(parameters, read.buffer) || uses(&read, loops[d].var);
    });
    if (varies) axes.push_back(d);
  }
  return axes;
}

}  // namespace

std::optional<RowsPlan> plan_rows(const Group& last, StageFacts stage_facts,
                                  const Machine& machine) {
  const Run& run = last.run();
  const Nest& stage = last.last();
  if (!last.has_producers() || !stage_facts.may_join(last.members()[0])) return std::nullopt;
  const auto loops = result_loops(run, stage);
  if (!loops || loops->empty()) return std::nullopt;
  std::vector<size_t> axes(loops->size());
  std::iota(axes.begin(), axes.end(), 0);
  std::optional<RowsPlan> best;
  const auto offer = [&](Positions chosen) {
    for (RowsPlan& plan : plans_along(last, *loops, chosen, stage_facts, machine)) {
      if (!best || plan.costs.gain() > best->costs.gain()) best = std::move(plan);
    }
  };
  for (size_t count = axes.size(); count > 0; --count) offer(Positions(axes).first(count));
  // A stage that reads a huge operand is also tiled along each single axis, since any of them may
  // be the one that cuts that operand.
  const auto is_too_large = [&](const BufferRef& buffer) { return is_huge(run, buffer); };
  if (std::ranges::any_of(buffers_read(stage.body), is_too_large)) {
    for (size_t axis = 1; axis < axes.size(); ++axis) offer(Positions(axes).subspan(axis, 1));
  }
  // Tiles may also skip a reduced axis. Sets of leading axes alone were offered above.
  axes = axes_of_statistics(stage, *loops, run.shared);
  for (size_t count = axes.size(); count > 0 && axes[count - 1] >= count; --count)
    offer(Positions(axes).first(count));
  return best;
}

std::optional<RowsPlan> plan_rows_alone(const Group& group, size_t position) {
  constexpr int64_t kRows = 3 * kRowsToPackFor / 2;
  const auto loops = result_loops(group.run(), group.last());
  if (!loops || estimate((*loops)[position].extent) < kFewestTiles * kRows) return std::nullopt;
  std::vector<size_t> axes(position + 1);
  std::iota(axes.begin(), axes.end(), 0);
  const auto never = [](size_t) { return false; };
  Chain chain(group, never);
  chain.follow(*loops, axes, kRows, 1);
  chain.plan.has_contractions = true;
  return std::move(chain.plan);
}

Stmt apply(const RowsPlan& plan, const Stmt& tile) {
  Stmt body = on_one_thread(tile);
  for (auto size = plan.sizes.rbegin(); size != plan.sizes.rend(); ++size)
    body = make<Bind>(size->first, size->second, body);
  return wrap(plan.tiles, body);
}

}  // namespace tenloom::autoschedule
