#include "autoschedule/fusion_costs.h"

#include <algorithm>
#include <cmath>

#include "arith/accesses.h"
#include "graph/access.h"
#include "graph/constants.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

// These three are fitted to benchmarks/costs.py.
constexpr double kForkCycles = 6000;  // To start the threads on a loop, and to wait for the last.
constexpr double kStageCycles = 60;   // To enter a stage's loops in a tile.
constexpr double kRunBytes = 128;  // The bytes that a prefetcher loses as a contiguous run starts.

/// How many values each subscript takes over the stage's loops.
std::vector<double> spans_of(const arith::Access& access, const Nest& stage) {
  arith::Facts facts;
  for (const Loop& loop : stage.loops)
    facts.assume_range(loop.var, index_constant(estimate(loop.extent)));
  std::vector<double> spans;
  for (size_t d = 0; d < access.indices.size(); ++d) {
    const Expr& index = access.indices[d];
    double span = std::min(volume({access.buffer->shape[d]}),
                           volume(extents_of(loops_used(stage.loops, index))));
    // Any other index variable only says which tile this is, so any value will do for it.
    const arith::Interval range = facts.bounds(rewrite<Var>(index, [&](const Var& var) -> Expr {
      return has(vars_of(stage.loops), VarRef(&var)) || !var.dtype.is_index()
                 ? nullptr
                 : constant(var.dtype, 1);
    }));
    if (range.fits(kInt32)) span = std::min(span, static_cast<double>(range.hi - range.lo + 1));
    spans.push_back(span);
  }
  return spans;
}

/// The part of one buffer that some stages access.
struct Touch {
  BufferRef buffer;
  double bytes = 0;  // Rounded up to whole cache lines, if there are several runs.
  double runs = 0;   // The number of contiguous runs, or zero if there is only one.
  bool is_written = false;
};

Touch touch_of(const arith::Access& access, const Nest& stage) {
  const std::vector<double> spans = spans_of(access, stage);
  auto run = static_cast<double>(access.buffer->dtype.bytes());
  double runs = 1;
  bool is_whole = true;
  for (size_t d = spans.size(); d-- > 0;) {
    // Axes lengthen the run up to the first one that is only partly covered.
    if (is_whole) {
      run *= spans[d];
    } else {
      runs *= spans[d];
    }
    is_whole &= spans[d] >= volume({access.buffer->shape[d]});
  }
  if (runs == 1) return {access.buffer, run, 0, access.writes};
  const double lines = runs * std::ceil(run / Machine::kLineBytes) * Machine::kLineBytes;
  return {access.buffer, std::min(lines, bytes_of(access.buffer)), runs, access.writes};
}

using Touches = std::vector<Touch>;

/// Keeps one entry for each buffer, with the largest part that is touched.
void add(Touches& touches, const Touch& touch) {
  const auto known = std::ranges::find(touches, touch.buffer, &Touch::buffer);
  if (known == touches.end()) return touches.push_back(touch);
  const bool is_written = known->is_written || touch.is_written;
  if (touch.bytes > known->bytes) *known = touch;
  known->is_written = is_written;
}

/// For each stage, whether it starts a pass over memory when the chain is not fused. In a chain
/// with contractions, stages that fuse in any case count as one pass: a contraction with its
/// epilogue, and each sequence of other stages.
std::vector<bool> starts_of_passes(const Chained& wholes) {
  const bool has_contractions = std::ranges::any_of(wholes.stages, &Offers::contraction_wins);
  std::vector<bool> starts(wholes.stages.size(), true);
  bool is_among_others = false;
  for (size_t i = 0; has_contractions && i < starts.size(); ++i) {
    const Offers& stage = *wholes.stages[i];
    const bool is_epilogue = i > 0 && wholes.stages[i - 1]->contraction_wins() &&
                             as_epilogue(stage.stage, wholes.stages[i - 1]->stage);
    const bool is_other = !is_epilogue && !stage.contraction_wins();
    starts[i] = !is_epilogue && !(is_other && is_among_others);
    is_among_others = is_other;
  }
  return starts;
}

/// What each pass touches, without the temporaries that no other pass uses.
std::vector<Touches> passes_of(const Chained& chain, const std::vector<bool>& starts,
                               const Buffers& temporaries) {
  std::vector<Touches> passes;
  for (size_t i = 0; i < starts.size(); ++i) {
    if (starts[i]) passes.emplace_back();
    const Nest& stage = chain.stages[i]->stage;
    for (const arith::Access& access : arith::accesses_in(stage.body))
      add(passes.back(), touch_of(access, stage));
  }
  for (const BufferRef& buffer : temporaries) {
    const auto is_it = [&](const Touch& touch) { return touch.buffer == buffer; };
    const auto uses_it = [&](const Touches& pass) { return std::ranges::any_of(pass, is_it); };
    if (std::ranges::count_if(passes, uses_it) > 1) continue;
    for (Touches& pass : passes) std::erase_if(pass, is_it);
  }
  return passes;
}

double footprint_of(const std::vector<Touches>& passes) {
  Touches all;
  for (const Touches& pass : passes) {
    for (const Touch& touch : pass) add(all, touch);
  }
  double bytes = 0;
  for (const Touch& touch : all) bytes += touch.bytes;
  return bytes;
}

/// The cycles to move `bytes` of a buffer. A cache line that is written moves twice: it is fetched
/// first, and written back later.
double cycles_to_move(const Touch& touch, double bytes, double footprint, const Machine& machine) {
  return machine.cycles_to_read(touch.is_written ? 2 * bytes : bytes, footprint);
}

/// Whether a temporary's shape has several symbolic sizes, and no input or output has all of them.
/// It may then be far larger than those.
bool may_outgrow_all_else(const std::vector<Touches>& passes, const Buffers& temporaries) {
  Touches all;
  for (const Touches& pass : passes) all = joined({all, pass});
  const auto sizes_of = [](const Touch& touch) { return free_items(product(touch.buffer->shape)); };
  return std::ranges::any_of(all, [&](const Touch& own) {
    const std::vector<NodeRef> sizes = sizes_of(own);
    const auto has_them = [&](const Touch& other) {
      return !has(temporaries, other.buffer) &&
             std::ranges::all_of(sizes, [&](auto& size) { return has(sizes_of(other), size); });
    };
    return has(temporaries, own.buffer) && sizes.size() > 1 && std::ranges::none_of(all, has_them);
  });
}

/// The cycles of page faults for temporaries that are far larger than all else that the chain
/// touches, as a table of pairwise distances is. This puts a price on memory that fusion saves.
double cycles_to_map(const std::vector<Touches>& passes, const Buffers& temporaries) {
  constexpr double kPageBytes = 4096;
  constexpr double kFaultCycles = 2000;  // To map a page and to zero it.
  constexpr double kLeastRatio = 2;      // The least ratio of the temporaries to all else.
  double own = 0;
  for (const BufferRef& buffer : temporaries) {
    const auto has_it = [&](const Touches& pass) {
      return std::ranges::count(pass, buffer, &Touch::buffer) > 0;
    };
    if (std::ranges::any_of(passes, has_it)) own += bytes_of(buffer);
  }
  return own > kLeastRatio * (footprint_of(passes) - own) ? own / kPageBytes * kFaultCycles : 0;
}

}  // namespace

FusionCosts FusionCosts::of(const Chained& tiles, const Chained& wholes, const Buffers& temporaries,
                            const Machine& machine) {
  FusionCosts costs;
  for (size_t i = 0; i < wholes.stages.size(); ++i) {
    costs.apart += wholes.stages[i]->cycles(machine);
    costs.fused += tiles.count * (tiles.stages[i]->cycles(machine) + kStageCycles);
  }
  const std::vector<bool> starts = starts_of_passes(wholes);
  const std::vector<Touches> whole_passes = passes_of(wholes, starts, temporaries);
  const double footprint = footprint_of(whole_passes);
  if (!machine.has_one_core) costs.apart += cycles_to_map(whole_passes, temporaries);
  // A pass that is too short to divide among threads pays no fork, but leaves the other threads
  // idle for its own length.
  const double each = costs.apart / static_cast<double>(whole_passes.size());
  const bool is_shared = !machine.has_one_core && each > 2 * kForkCycles;
  for (const Touches& pass : whole_passes) {
    costs.apart += machine.has_one_core ? 0 : std::min(kForkCycles, each);
    for (const Touch& touch : pass) {
      // Another core may have written this part in the previous pass, so it counts as lying beyond
      // the second-level cache.
      const bool is_handed_on = is_shared && has(temporaries, touch.buffer);
      const double beyond = is_handed_on ? static_cast<double>(2 * machine.l2_bytes) : 0;
      costs.apart += cycles_to_move(touch, touch.bytes, std::max(footprint, beyond), machine);
    }
  }

  // The estimates of symbolic sizes say nothing of a call in which the temporary would fill the
  // memory, so the unfused cost is doubled.
  if (!machine.has_one_core && may_outgrow_all_else(whole_passes, temporaries)) costs.apart *= 2;

  const std::vector<Touches> tile_passes = passes_of(tiles, starts, temporaries);
  const double tile = footprint_of(tile_passes);
  Buffers cached = temporaries;
  for (const Touches& pass : tile_passes) {
    for (const Touch& touch : pass) {
      if (has(cached, touch.buffer)) {
        costs.fused += cycles_to_move(touch, tiles.count * touch.bytes, tile, machine);
        continue;
      }
      cached.push_back(touch.buffer);
      // Data that several tiles touch comes from the outer level once, and after that from the
      // cache level that holds it.
      const double all = tiles.count * (touch.bytes + touch.runs * kRunBytes);
      const double once = std::min(all, bytes_of(touch.buffer));
      const double reuse = touch.runs > 0 ? tile + bytes_of(touch.buffer) : tile;
      costs.fused += cycles_to_move(touch, once, footprint, machine) +
                     cycles_to_move(touch, all - once, reuse, machine);
    }
  }
  // Tiles pay for one fork, and for an eighth of a tile while the other threads wait for the last.
  if (!machine.has_one_core)
    costs.fused += std::min(kForkCycles, costs.fused) + costs.fused / tiles.count / 8;
  costs.fused *= static_cast<double>(machine.fusion_percent) / 100;
  return costs;
}

}  // namespace tenloom::autoschedule
