#include "autoschedule/rows.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "arith/hull.h"
#include "arith/simplify.h"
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

// How many times over a stage may be computed: for a first look, with tiles of one row, and in the
// end.
constexpr double kTolerableOverlap = 12;
constexpr double kSmallOverlap = 1.35;
// Fixed, so that no result depends on the number of threads.
constexpr int64_t kTilesToShare = 8;
constexpr int64_t kFewestTiles = 4;
// A contraction packs its columns again for each tile.
constexpr int64_t kRowsToPackFor = 64;
constexpr int64_t kVastTemporaries = 32;  // Times the second-level cache.

/// The loops that subscript its results, if each subscript is one and nothing else is left.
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

/// Follows the needs of one tile back through the stages.
class Chain {
 public:
  Chain(const Group& last, StageFacts stage_facts)
      : plan{last}, run_(last.run()), stage_facts_(stage_facts) {}

  RowsPlan plan;
  double tile_bytes = 0;   // Of the temporaries and of the result.
  double saved_bytes = 0;  // Of the whole temporaries that are no longer needed.
  double overlap = 1;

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
      return stage_facts_.may_join(producer) && joins(run_.stages[producer], most_overlap);
    });
    std::ranges::reverse(plan.stages);
  }

 private:
  bool joins(const Nest& stage, double most_overlap) {
    const Buffers results = buffers_written(stage.body);
    const auto loops = result_loops(run_, stage);
    if (!loops) return false;
    arith::Accesses needs;
    for (const Nest& member : plan.stages) {
      for (const BufferRef& buffer : results)
        std::ranges::move(arith::accesses_in(member.to_stmt(), buffer), std::back_inserter(needs));
    }
    if (needs.empty()) return false;
    const Exprs shape = extents_of(*loops);
    const arith::Box box = arith::hull_of(needs, shape, facts_);
    if (!std::ranges::all_of(results, [this](const BufferRef& b) { return plan.group.keeps(b); })) {
      // A statistic of each row, which something else needs too, is written where it belongs.
      const auto share = share_of(shape, box);
      if (!share || volume(share->extents) > static_cast<double>(plan.rows)) return false;
      add(stage, *loops, *share);
      return true;
    }
    const double repeats = volume(box.extents) * volume(extents_of(plan.tiles)) / volume(shape);
    if (repeats > most_overlap || same(box.extents, shape)) return false;
    overlap = std::max(overlap, repeats);
    add(stage, *loops, box);
    for (const BufferRef& whole : results) {
      const BufferRef part = with(*whole, [&](Buffer& b) { b.shape = box.extents; });
      for (Nest& member : plan.stages) {
        for (Stmt* code : {&member.init, &member.body})
          *code = arith::on_part(*code, whole, part, box.origin);
      }
      plan.temporaries.push_back(part);
      tile_bytes += volume(box.extents) * static_cast<double>(whole->dtype.bytes());
      saved_bytes += volume(shape) * static_cast<double>(whole->dtype.bytes());
    }
    return true;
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

  /// The stage, on those of its points that are in the box.
  void add(Nest stage, const Loops& loops, const arith::Box& box) {
    Substitution points;
    for (size_t d = 0; d < loops.size(); ++d) {
      const Expr first = arith::simplify(max(box.origin[d], 0), facts_);
      const Expr count =
          arith::simplify(min(box.origin[d] + box.extents[d], loops[d].extent) - first, facts_);
      Expr& extent = stage.loops[stage.position(loops[d].var)].extent;
      if (same(count, box.extents[d]) || is_constant(count)) {
        extent = count;
      } else if (arith::can_prove(le(spelled_out(box.extents[d]), max(spelled_out(count), 0)),
                                  facts_)) {
        extent = box.extents[d];
      } else {
        extent = min(sized(count), box.extents[d]);
      }
      points[loops[d].var] = first + loops[d].var;
    }
    stage.init = substitute(stage.init, points);
    stage.body = substitute(stage.body, points);
    plan.stages.push_back(std::move(stage));
  }

  Expr spelled_out(Expr e) {
    for (auto size = plan.sizes.rbegin(); size != plan.sizes.rend(); ++size)
      e = substitute(e, {{size->first, size->second}});
    return arith::simplify(e, facts_);
  }

  /// A name for a count that differs at the edges.
  Expr sized(const Expr& count) {
    const Expr value = max(count, 0);
    for (const auto& [var, known] : plan.sizes) {
      if (same(known, value)) return var;
    }
    return plan.sizes.emplace_back(make<Var>(kIndex, "rows", kInt64, true), value).first;
  }

  const Run& run_;
  StageFacts stage_facts_;
  arith::Facts facts_;
};

/// The bytes that the plan's contractions pack for each tile, or nothing if it has none.
std::optional<double> packed_bytes(const RowsPlan& plan, StageFacts stage_facts) {
  std::optional<double> bytes;
  for (size_t i = 0; i < plan.group.members().size(); ++i) {
    const Nest& part = plan.stages[i];
    if (part.reduction.empty() || !stage_facts.is_contraction(plan.group.members()[i])) continue;
    bytes = bytes.value_or(0) +
            volume(extents_of(part.loops)) * static_cast<double>(widest_element(part.body));
  }
  return bytes;
}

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

bool is_only_an_epilogue(const Run& run, const RowsPlan& plan) {
  const auto reduces = [&](size_t member) { return !run.stages[member].reduction.empty(); };
  return std::ranges::count_if(plan.group.members(), reduces) == 1;
}

/// Whether the chain computes an operand of its contraction that is far too large for the cache,
/// while the other is small enough to be packed for each tile.
bool saves_an_operand(const Run& run, const Chain& look, double packed, const Machine& machine) {
  constexpr double kLarge = 4;  // Times the second-level cache.
  const Nest& first = run.stages[look.plan.group.members()[0]];
  const auto cache = static_cast<double>(machine.l2_bytes);
  return first.reduction.empty() && look.overlap == 1 && !only_pads(first) && packed <= cache / 2 &&
         bytes_of(result_of(first)) > kLarge * cache;
}

/// Whether all it would fuse is a little work on the few results of a long reduction, which reads
/// memory better by itself than in narrow tiles.
bool only_finishes_a_long_sum(const Run& run, const Chain& chain, const Machine& machine) {
  constexpr double kLong = 256;
  const Nest& first = run.stages[chain.plan.group.members()[0]];
  return is_only_an_epilogue(run, chain.plan) &&
         volume(extents_of(first.reduction_loops())) >= kLong &&
         chain.saved_bytes < static_cast<double>(machine.l2_bytes) / 4 &&
         volume(extents_of(run.stages[chain.plan.group.members().back()].loops)) <=
             volume(extents_of(first.spatial_loops()));
}

/// Whether a tile would use under half of each cache line that it reads of some input, as one
/// channel does of an image whose channels are last.
bool wastes_lines(const Run& run, const RowsPlan& plan) {
  constexpr int64_t kLeastBytes = Machine::kLineBytes / 2;
  bool wastes = false;
  for (size_t i = 0; i < plan.group.members().size(); ++i) {
    const Nest& whole = run.stages[plan.group.members()[i]];
    for_each<Load>(whole.body, [&](const Load& read) {
      // A small input, such as a bias, stays in the cache for the next tile.
      if (bytes_of(read.buffer) < volume(extents_of(whole.spatial_loops()))) return;
      const auto writes_it = [&](size_t m) {
        return has(buffers_written(run.stages[m].body), read.buffer);
      };
      if (std::ranges::any_of(plan.group.members(), writes_it)) return;
      const Access access = reads_in(&read, whole)[0];
      for (const Loop& loop : nontrivial(whole.spatial_loops())) {
        const int64_t taken = estimate(plan.stages[i].extent(loop.var));
        wastes |= access.has_stride(loop.var, 1) && 2 * taken <= estimate(loop.extent) &&
                  taken * read.dtype.bytes() < kLeastBytes &&
                  volume(read.buffer->shape) > volume({loop.extent});
      }
    });
  }
  return wastes;
}

/// How many rows a tile should have, from a look at one. Nothing if its contractions would lose.
std::optional<int64_t> tile_height(const Chain& look, const Expr& extent,
                                   std::optional<double> packed, const Machine& machine) {
  const auto fitting = [&](int64_t bytes) {
    return static_cast<int64_t>(static_cast<double>(bytes) / look.tile_bytes);
  };
  const auto shared_out = [&](int64_t rows, int64_t least) {
    const auto all_rows = static_cast<int64_t>(std::min(volume(extents_of(look.plan.tiles)), 1e15));
    return std::clamp<int64_t>(std::min(rows, std::max(all_rows / kTilesToShare, least)), 1,
                               estimate(extent));
  };
  if (!packed) {
    // Overlapping tiles are taller, up to the second-level cache.
    const int64_t overlapping =
        std::min(static_cast<int64_t>((look.overlap - 1) * 16), 2 * fitting(machine.l2_bytes / 2));
    return shared_out(std::max(fitting(machine.row_tile_bytes), overlapping), 1);
  }
  // Temporaries that no cache would hold are worth a tile that outgrows the second level.
  const bool is_vast = look.saved_bytes > static_cast<double>(kVastTemporaries * machine.l2_bytes);
  // A guess at a size is no reason to go below what packing needs.
  const int64_t least = is_constant(extent) ? 1 : 2 * kRowsToPackFor;
  const int64_t rows = shared_out(
      std::max({fitting(machine.l2_bytes * 2 / 3), kRowsToPackFor * (is_vast ? 2 : 1), least}),
      least);
  const bool packs_much = *packed > static_cast<double>(machine.l2_bytes) / 2;
  if (rows < std::min(packs_much ? 2 * kRowsToPackFor : kRowsToPackFor / 2, estimate(extent)))
    return std::nullopt;
  return rows;
}

/// The best tiles along some of the first of `axes`, which are among the last stage's `loops`.
std::optional<RowsPlan> plan_along(const Group& last, const Loops& loops, Positions axes,
                                   StageFacts stage_facts, const Machine& machine) {
  const Run& run = last.run();
  const Nest& stage = last.last();
  std::optional<RowsPlan> best;
  double most_saved = 0;
  for (; !axes.empty(); axes = axes.first(axes.size() - 1)) {
    // From here on, a group counts as one row.
    const int64_t group = group_of(loops[axes.back()], stage, run.shared);
    Chain look(last, stage_facts);
    look.follow(loops, axes, group, kTolerableOverlap);
    if (look.saved_bytes < most_saved || look.plan.temporaries.empty() ||
        only_finishes_a_long_sum(run, look, machine))
      continue;
    const Expr extent = loops[axes.back()].extent / group;
    const auto packed = packed_bytes(look.plan, stage_facts);
    const auto rows = tile_height(look, extent, packed, machine);
    const bool cuts_vectors =
        axes.size() == loops.size() && stage.reduction.empty() && axes.size() > 1;
    const bool gains_nothing = packed && is_only_an_epilogue(run, look.plan) &&
                               !saves_an_operand(run, look, *packed, machine);
    if (!rows || gains_nothing || (packed && cuts_vectors)) continue;
    Chain chain(last, stage_facts);
    chain.follow(loops, axes, group * even_rows(extent, *rows), kSmallOverlap);
    const bool is_whole_axis = best && is_int(best->tiles.back().extent, 1);
    if (volume(extents_of(chain.plan.tiles)) < kFewestTiles || wastes_lines(run, chain.plan) ||
        chain.saved_bytes < most_saved + (is_whole_axis ? 0 : 1))
      continue;
    most_saved = chain.saved_bytes;
    best = std::move(chain.plan);
    best->has_contractions = packed.has_value();
  }
  return best;
}

/// The axes along which every temporary that the stage reads varies, as far as tiles along them
/// would still lie in long runs. A softmax over channels has the height of its image.
std::vector<size_t> axes_of_statistics(const Nest& stage, const Loops& loops,
                                       const Buffers& parameters) {
  constexpr double kLongRun = 128;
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
  const auto is_temporary = [&](const BufferRef& buffer) { return !run.shares(buffer); };
  if (std::ranges::none_of(buffers_read(stage.body), is_temporary) ||
      !stage_facts.may_join(last.members()[0]))
    return std::nullopt;
  const auto loops = result_loops(run, stage);
  if (!loops || loops->empty()) return std::nullopt;
  std::vector<size_t> axes(loops->size());
  std::iota(axes.begin(), axes.end(), 0);
  if (auto plan = plan_along(last, *loops, axes, stage_facts, machine)) return plan;
  axes = axes_of_statistics(stage, *loops, run.shared);
  if (axes.empty() || axes.back() + 1 == axes.size()) return std::nullopt;
  const auto plan = plan_along(last, *loops, axes, stage_facts, machine);
  return plan && !plan->has_contractions ? plan : std::nullopt;
}

std::optional<RowsPlan> plan_rows_alone(const Group& group, size_t position) {
  constexpr int64_t kRows = 3 * kRowsToPackFor / 2;
  const auto loops = result_loops(group.run(), group.last());
  if (!loops || estimate((*loops)[position].extent) < kFewestTiles * kRows) return std::nullopt;
  std::vector<size_t> axes(position + 1);
  std::iota(axes.begin(), axes.end(), 0);
  const auto never = [](size_t) { return false; };
  Chain chain(group, {never, never});
  chain.follow(*loops, axes, kRows, 1);
  chain.plan.has_contractions = true;
  return std::move(chain.plan);
}

Stmt apply(const RowsPlan& plan, const Stmt& tile) {
  Stmt body = rewrite<For>(tile, [](const For& loop) {
    return loop.mode == LoopKind::kParallel ? with(loop, [](For& f) { f.mode = LoopKind::kSerial; })
                                            : nullptr;
  });
  for (auto size = plan.sizes.rbegin(); size != plan.sizes.rend(); ++size)
    body = make<Bind>(size->first, size->second, body);
  return wrap(plan.tiles, body);
}

}  // namespace tenloom::autoschedule
