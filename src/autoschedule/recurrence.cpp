#include "autoschedule/recurrence.h"

#include <algorithm>
#include <bit>

#include "arith/simplify.h"
#include "autoschedule/cpu.h"
#include "autoschedule/stage.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/printer.h"
#include "runtime/text.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

// Of one step of a piece. A page lets the hardware prefetch, and several fit the first-level cache.
constexpr double kLeastPieceBytes = 1024;
constexpr double kMostPieceBytes = 8192;
constexpr double kPiecesForEachThread = 4;

/// Empty unless the loop holds nothing but maps, whose shapes are the same at every step.
std::vector<Nest> maps_in(const Repeat& loop) {
  if (!loop.counter || loop.limit->is_volatile) return {};
  std::vector<Nest> maps;
  for (const Step& step : loop.body.steps) {
    const auto* stage = step.as<Nest>();
    if (!stage || !is_usual(*stage) || !stage->reduction.empty() || !stage->guards.empty() ||
        uses(product(extents_of(stage->loops)), loop.counter))
      return {};
    maps.push_back(*stage);
  }
  return maps;
}

/// Whether the maps share their loop at this depth, and each buffer that they write has an axis at
/// which every access has that loop's variable. No iteration then sees what another has written.
bool is_independent(const std::vector<Nest>& maps, size_t depth) {
  std::unordered_map<BufferRef, std::optional<size_t>> axes;
  for (const Nest& map : maps) {
    for (const BufferRef& result : buffers_written(map.body)) axes[result];
  }
  bool is_apart = true;
  for (const Nest& map : maps) {
    const Loops loops = nontrivial(map.loops);
    if (depth >= loops.size() ||
        !same(loops[depth].extent, nontrivial(maps[0].loops)[depth].extent))
      return false;
    const auto check = [&](const auto& access) {
      const auto written = axes.find(access.buffer);
      if (written == axes.end()) return;
      const auto own = static_cast<size_t>(
          std::ranges::find(access.indices, Expr(loops[depth].var)) - access.indices.begin());
      is_apart &= own < access.indices.size() && written->second.value_or(own) == own;
      written->second = own;
    };
    for_each<Load>(map.body, check);
    for_each<Store>(map.body, check);
  }
  return is_apart;
}

/// The loops ahead of `depth` have an iteration in each piece, and the one there has `length`.
struct Pieces {
  size_t depth = 0;
  int64_t length = 1;
};

std::optional<Pieces> plan_pieces(const std::vector<Nest>& maps, const Machine& machine) {
  double bytes = 0;
  for (const Nest& map : maps)
    bytes += volume(extents_of(map.loops)) * static_cast<double>(widest_element(map.body));
  const double wanted_count = kPiecesForEachThread * static_cast<double>(machine.threads);
  const double wanted_bytes = std::clamp(bytes / wanted_count, kLeastPieceBytes, kMostPieceBytes);
  const Loops loops = nontrivial(maps[0].loops);
  double count = 1;
  size_t depth = 0;
  for (; is_independent(maps, depth); ++depth) {
    const double extent = volume({loops[depth].extent});
    bytes /= extent;
    count *= extent;
    if (bytes <= wanted_bytes)
      return Pieces{depth, static_cast<int64_t>(std::bit_floor(
                               static_cast<uint64_t>(wanted_bytes / std::max(bytes, 1.0))))};
  }
  // A few large pieces would leave threads idle, which the steps themselves can keep busy.
  return depth > 0 && count >= wanted_count ? std::optional(Pieces{depth - 1, 1}) : std::nullopt;
}

/// The map within one piece. `outer` are the loops over the pieces.
Nest within_piece(Nest map, const Pieces& pieces, const Loops& outer) {
  const Loops own = nontrivial(map.loops);
  const Loop& cut = own[pieces.depth];
  const Expr first = outer.back().var * pieces.length;
  const Loop within{copy_var(cut.var), is_int(cut.extent % pieces.length, 0)
                                           ? index_constant(pieces.length)
                                           : min(cut.extent - first, pieces.length)};
  Substitution place{{cut.var, first + within.var}};
  for (size_t d = 0; d < pieces.depth; ++d) place[own[d].var] = outer[d].var;
  map.loops[map.position(cut.var)] = within;
  std::erase_if(map.loops, [&](const Loop& loop) { return place.contains(loop.var); });
  map.body = substitute(map.body, place);
  return map;
}

}  // namespace

Stmt schedule_recurrence(const Repeat& loop, const Machine& machine, Notes* notes) {
  const std::vector<Nest> maps = maps_in(loop);
  const std::optional<Pieces> pieces = maps.empty() ? std::nullopt : plan_pieces(maps, machine);
  if (!pieces) return nullptr;
  Loops outer = nontrivial(maps[0].loops);
  outer.resize(pieces->depth + 1);
  if (notes) {
    notes->push_back(concat("The loop over ", loop.counter->name, " does not mix ",
                            join(vars_of(outer)), ", so each piece of ", pieces->length, " along ",
                            outer.back().var, " takes its steps alone."));
  }
  outer.back().extent = arith::simplify(ceil_div(outer.back().extent, pieces->length));
  for (Loop& each : outer) each = {copy_var(each.var, "_piece"), each.extent, LoopKind::kParallel};

  const Machine one_core = machine.one_core();
  const Stmt step = sequence(transformed(maps, [&](const Nest& map) {
    const Buffers shared = joined({buffers_read(map.body), buffers_written(map.body)});
    return schedule_for_cpu({{within_piece(map, *pieces, outer)}, shared}, one_core, notes);
  }));
  // The pieces share the temporaries, of which each has its own part.
  Buffers temporaries = loop.body.temporaries;
  std::erase_if(temporaries, [&](const BufferRef& buffer) { return !uses(step, buffer); });
  return allocate(temporaries,
                  wrap(outer, wrap({{loop.counter, loop.limit}}, on_one_thread(step))));
}

}  // namespace tenloom::autoschedule
