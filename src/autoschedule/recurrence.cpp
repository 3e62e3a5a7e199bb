#include "autoschedule/recurrence.h"

#include <algorithm>
#include <bit>

#include "autoschedule/cpu.h"
#include "autoschedule/pieces.h"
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

// The range for the bytes that a piece writes in one step. About a page lets the hardware prefetch,
// and several of those fit the first-level cache.
constexpr double kLeastPieceBytes = 1024;
constexpr double kMostPieceBytes = 8192;
// The number of pieces to aim for, and the fewest that keep the threads busy. Neither follows the
// thread count, since the pieces decide the order of a reader's sums.
constexpr double kWantedPieces = 16;
constexpr double kFewPieces = 8;

bool is_map(const Nest& stage) {
  return is_schedulable(stage) && stage.reduction.empty() && stage.guards.empty();
}

/// Empty unless the loop holds nothing but maps, whose shapes are the same at every step.
std::vector<Nest> maps_in(const Repeat& loop) {
  if (!loop.counter || loop.limit->is_volatile) return {};
  std::vector<Nest> maps;
  for (const Step& step : loop.body.steps) {
    const auto* stage = step.as<Nest>();
    if (!stage || !is_map(*stage) || uses(product(extents_of(stage->loops)), loop.counter))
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
    for (const BufferRef& result : buffers_written(map.body)) axes.try_emplace(result);
  }
  bool has_own_axis = true;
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
      has_own_axis &= own < access.indices.size() && written->second.value_or(own) == own;
      written->second = own;
    };
    for_each<Load>(map.body, check);
    for_each<Store>(map.body, check);
  }
  return has_own_axis;
}

std::optional<Pieces> plan_pieces(const std::vector<Nest>& maps) {
  double bytes = 0;
  for (const Nest& map : maps)
    bytes += volume(extents_of(map.loops)) * static_cast<double>(widest_element(map.body));
  const double wanted_bytes = std::clamp(bytes / kWantedPieces, kLeastPieceBytes, kMostPieceBytes);
  Loops axes;
  while (is_independent(maps, axes.size())) {
    axes.push_back(nontrivial(maps[0].loops)[axes.size()]);
    bytes /= volume({axes.back().extent});
    if (bytes > wanted_bytes) continue;
    const auto length = std::bit_floor(static_cast<uint64_t>(wanted_bytes / std::max(bytes, 1.0)));
    return Pieces(axes, static_cast<int64_t>(length));
  }
  // A few large pieces would leave threads idle. It is then better to run each step in parallel.
  return volume(extents_of(axes)) >= kFewPieces ? std::optional(Pieces(axes, 1)) : std::nullopt;
}

bool uses_any_of(const NodeRef& code, const Buffers& buffers) {
  return std::ranges::any_of(buffers, [&](const BufferRef& buffer) { return uses(code, buffer); });
}

bool may_join(const Nest& stage) {
  return is_schedulable(stage) && is_formula(stage) && stage.is_rectangular() &&
         buffers_written(stage.body).size() == 1;
}

/// One loop of a region, and the steps around it that run in its pieces.
class Recurrence {
 public:
  Recurrence(Steps& steps, size_t position, const std::vector<Nest>& maps, Pieces pieces)
      : steps_(steps),
        loop_(*steps[position].as<Repeat>()),
        first_(position),
        end_(position + 1),
        pieces_(std::move(pieces)) {
    for (const Nest& map : maps) maps_.push_back(pieces_.add_map(map));
    if (volume(extents_of(pieces_.loops())) < kFewPieces) return;
    take_initializers();
    take_readers();
  }

  /// Puts the scheduled code among the steps, and returns its position.
  size_t apply(const Buffers& outside, const Machine& machine, Notes* notes) {
    const auto first = steps_.begin() + static_cast<ptrdiff_t>(first_);
    const auto end = steps_.begin() + static_cast<ptrdiff_t>(end_);
    const Steps earlier = joined({Steps(steps_.begin(), first), operands_});
    const Steps later = joined({followers_, Steps(end, steps_.end())});
    const Lifetimes others = lifetimes_in(
        transformed(joined({earlier, later}), [](const Step& step) { return step.code(); }));
    for (const BufferRef& result : pieces_.results()) {
      if (!has(outside, result) && !others.contains(result))
        private_.push_back(pieces_.make_private(result));
    }
    if (notes) notes->push_back(explain());
    steps_ = joined({earlier, {Opaque{code(machine.one_core(), notes)}}, later});
    return earlier.size();
  }

 private:
  using Members = std::vector<Pieces::Member>;

  /// Takes in the maps just ahead of the loop that initialize its states.
  void take_initializers() {
    for (; first_ > 0; --first_) {
      const Nest* stage = steps_[first_ - 1].as<Nest>();
      const auto is_state = [&](const BufferRef& buffer) { return has(pieces_.results(), buffer); };
      if (!stage || !is_map(*stage) || !std::ranges::all_of(buffers_written(stage->body), is_state))
        return;
      const auto member = pieces_.try_add(*stage);
      if (!member) return;
      initializers_.insert(initializers_.begin(), *member);
    }
  }

  /// Takes in the stages after the loop that can run in its pieces. It stops at a stage that
  /// overwrites a buffer which an earlier one has used.
  void take_readers() {
    Stmts seen;
    for (size_t i = first_; i < end_; ++i) seen.push_back(steps_[i].code());
    // The buffers that are computed from the pieces' results only after all pieces are done.
    Buffers too_late;
    for (; end_ < steps_.size() && steps_[end_].as<Nest>(); ++end_) {
      const Nest& stage = *steps_[end_].as<Nest>();
      const Stmt code = stage.code();
      if (code->has_effects || uses_any_of(sequence(seen), buffers_written(code))) break;
      seen.push_back(code);
      const bool waits = uses_any_of(code, too_late);
      const auto member = !waits && may_join(stage) ? pieces_.try_add(stage) : std::nullopt;
      if (member) readers_.push_back(*member);
      if (member && !member->partials) continue;
      followers_.emplace_back(member ? pieces_.total_of(*member) : stage);
      if (member || waits || uses_any_of(code, pieces_.results()))
        too_late = joined({too_late, buffers_written(code)});
    }
    move_operands_ahead();
  }

  /// Moves ahead of the pieces the followers whose results the readers need. None of those depends
  /// on the pieces.
  void move_operands_ahead() {
    Buffers needed;
    for (const Pieces::Member& reader : readers_)
      needed = joined({needed, buffers_read(reader.stage.code())});
    for (auto follower = followers_.end(); follower != followers_.begin();) {
      const Stmt code = (--follower)->code();
      const auto is_needed = [&](const BufferRef& buffer) { return has(needed, buffer); };
      if (std::ranges::none_of(buffers_written(code), is_needed)) continue;
      needed = joined({needed, buffers_read(code)});
      operands_.insert(operands_.begin(), *follower);
      follower = followers_.erase(follower);
    }
  }

  std::string explain() const {
    const auto name_of = [](const Pieces::Member& reader) { return reader.stage.name; };
    return concat("The loop over ", loop_.counter->name, " does not mix ", join(maps_[0].along),
                  ", so each of ", product(extents_of(pieces_.loops())),
                  " pieces takes its steps alone",
                  readers_.empty() ? "" : concat(", and then runs ", join(readers_, name_of)), '.');
  }

  Stmt code(const Machine& one_core, Notes* notes) const {
    const auto each_alone = [&](const Members& maps) {
      return sequence(transformed(maps, [&](const Pieces::Member& member) {
        const Nest map = pieces_.within_piece(member);
        const Buffers shared = joined({buffers_read(map.body), buffers_written(map.body)});
        return schedule_for_cpu({{map}, shared}, one_core, notes);
      }));
    };
    const Stmt steps = sequence(
        {each_alone(initializers_), wrap({{loop_.counter, loop_.limit}}, each_alone(maps_))});
    Run run{{}, {}, Run::Level::kPanel};
    for (const Pieces::Member& reader : readers_) {
      const Stmt code = run.stages.emplace_back(pieces_.within_piece(reader)).code();
      for_each<Buffer>(code, [&](const Buffer& buffer) {
        if (!has(private_, BufferRef(&buffer)) || uses(steps, &buffer))
          run.shared.emplace_back(&buffer);
      });
    }
    const Stmt reading = with_temporaries(schedule_for_cpu(run, one_core, notes), run.shared);
    Buffers states = private_;
    std::erase_if(states, [&](const BufferRef& buffer) { return !uses(steps, buffer); });
    return wrap(pieces_.loops(), allocate(states, on_one_thread(sequence({steps, reading}))));
  }

  Steps& steps_;
  Repeat loop_;
  size_t first_, end_;  // The range of steps that it replaces.
  Pieces pieces_;
  Members initializers_, maps_, readers_;
  // The other stages in that range, which run before and after the pieces.
  Steps operands_, followers_;
  Buffers private_;
};

}  // namespace

void schedule_recurrences(Region& region, const Buffers& outside, const Machine& machine,
                          Notes* notes) {
  for (size_t position = 0; position < region.steps.size(); ++position) {
    const auto* loop = region.steps[position].as<Repeat>();
    const std::vector<Nest> maps = loop ? maps_in(*loop) : std::vector<Nest>{};
    if (const auto pieces = maps.empty() ? std::nullopt : plan_pieces(maps))
      position = Recurrence(region.steps, position, maps, *pieces).apply(outside, machine, notes);
  }
}

}  // namespace tenloom::autoschedule
