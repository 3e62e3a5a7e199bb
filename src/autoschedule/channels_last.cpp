#include "autoschedule/channels_last.h"

#include <algorithm>
#include <map>

#include "autoschedule/scatter.h"
#include "autoschedule/stage.h"
#include "graph/access.h"
#include "graph/constants.h"
#include "graph/rewrites.h"
#include "ir/build.h"
#include "ir/printer.h"
#include "runtime/text.h"
#include "schedule/schedule.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

/// The accesses of a stage whose last subscript comes from data, and differs from point to point.
struct Lookups {
  std::vector<Exprs> subscripts;
  double count = 0;  // The elements that they gather or scatter, over the whole stage.
};

Lookups lookups_in(const Nest& stage) {
  Lookups lookups;
  Loops loops = stage.loops;
  const auto add = [&](const Exprs& indices) {
    if (!indices.empty() && indices.back()->is_volatile && uses_any(indices.back(), stage.loops))
      lookups.subscripts.push_back(indices);
  };
  if (const auto scatter = plan_scatter(stage)) {
    std::erase_if(loops, [&](const Loop& loop) { return has(scatter->named_loops, loop.var); });
    add(scatter->indices);
  } else {
    for_each<Load>(stage.body, [&](const Load& read) { add(read.indices); });
  }
  lookups.count = volume(extents_of(loops)) * static_cast<double>(lookups.subscripts.size());
  return lookups;
}

/// The position of the subscript that is just the loop's variable, if no other subscript uses it.
std::optional<size_t> axis_of(const VarRef& loop, const Exprs& indices) {
  const auto found = std::ranges::find(indices, Expr(loop));
  const auto users = std::ranges::count_if(indices, [&](const Expr& i) { return uses(i, loop); });
  if (found == indices.end() || users > 1) return std::nullopt;
  return found - indices.begin();
}

/// The innermost loop that is at least a vector long, and that has an axis of its own in every
/// lookup. Null if there is none.
VarRef channel_of(const Nest& stage, const Lookups& lookups, int lanes) {
  VarRef channel;
  for (const Loop& loop : stage.loops) {
    const auto has_axis = [&](const Exprs& i) { return axis_of(loop.var, i).has_value(); };
    if (estimate(loop.extent) >= lanes && std::ranges::all_of(lookups.subscripts, has_axis))
      channel = loop.var;
  }
  return channel;
}

Loops loops_over(const Exprs& shape) {
  Loops loops;
  for (const Expr& extent : shape) loops.push_back({make_var(concat('i', loops.size())), extent});
  return loops;
}

class ChannelsLast {
 public:
  ChannelsLast(Run& run, const Machine& machine, Notes* notes)
      : run_(run), machine_(machine), notes_(notes) {}

  void run() {
    const Users users(run_);
    for (Nest& stage : run_.stages) {
      const VarRef channel = channel_that_pays(stage);
      if (!channel) {
        stages_.push_back(stage);
        continue;
      }
      if (notes_)
        notes_->push_back(concat(stage.name, " looks up by data, so it works on copies that have ",
                                 channel, " last."));
      read_copies(stage, channel);
      const std::optional<Nest> copy_back = write_copy(stage, channel);
      stages_.push_back(stage);
      if (copy_back && !inline_into_readers(*copy_back, users)) stages_.push_back(*copy_back);
    }
    run_.stages = std::move(stages_);
  }

 private:
  using Axis = std::pair<const Buffer*, size_t>;

  /// The axis that has to move for the read to be dense along the channel.
  static std::optional<Axis> axis_to_move(const Load& read, const VarRef& channel) {
    const std::optional<size_t> axis = axis_of(channel, read.indices);
    if (!axis || *axis + 1 == read.indices.size()) return std::nullopt;
    return Axis(read.buffer.get(), *axis);
  }

  /// The channel loop, if the stage gathers more elements than the copies would transpose.
  /// Otherwise null. To gather an element takes a cycle or more, and to transpose one a cycle or
  /// less.
  VarRef channel_that_pays(const Nest& stage) const {
    if (!is_schedulable(stage) || !is_formula(stage) || !stage.is_rectangular() ||
        buffers_written(stage.body).size() > 1)
      return nullptr;
    const Lookups lookups = lookups_in(stage);
    if (lookups.subscripts.empty()) return nullptr;
    const VarRef channel = channel_of(stage, lookups, machine_.lanes(widest_element(stage.body)));
    if (!channel) return nullptr;
    std::vector<Axis> moved;
    bool has_strided_read = false;
    for_each<Load>(stage.body, [&](const Load& read) {
      const auto axis = axis_to_move(read, channel);
      if (axis && !has(moved, *axis) && !copies_.contains(*axis)) moved.push_back(*axis);
      has_strided_read |= uses(&read, channel) && !axis_of(channel, read.indices);
    });
    double transposed = stage.reduces(channel) ? 0 : volume(result_of(stage)->shape);
    for (const auto& [buffer, axis] : moved) transposed += volume(buffer->shape);
    return !has_strided_read && lookups.count > transposed ? channel : nullptr;
  }

  BufferRef copy_of(const BufferRef& buffer, size_t axis) {
    BufferRef& copy = copies_[{buffer.get(), axis}];
    if (copy) return copy;
    const Loops loops = loops_over(buffer->shape);
    stages_.push_back(Constants().new_stage(
        buffer->name + "_by_channels", moved_to_end(loops, axis), load(buffer, point_of(loops))));
    return copy = result_of(stages_.back());
  }

  void read_copies(Nest& stage, const VarRef& channel) {
    stage.body = rewrite<Load>(stage.body, [&](const Load& read) -> Expr {
      const auto axis = axis_to_move(read, channel);
      if (!axis) return nullptr;
      return load(copy_of(read.buffer, axis->second), moved_to_end(read.indices, axis->second));
    });
  }

  /// Makes the channel the innermost of the stage's spatial or reduction loops. If that changes the
  /// result's layout, the stage writes a copy, and this returns the stage that transposes it back.
  static std::optional<Nest> write_copy(Nest& stage, const VarRef& channel) {
    const Loops spatial = stage.spatial_loops();
    std::ranges::stable_sort(stage.loops, {}, [&](const Loop& loop) {
      return std::pair(stage.reduces(loop.var), loop.var == channel);
    });
    stage.reduction = vars_of(stage.reduction_loops());
    if (vars_of(spatial) == vars_of(stage.spatial_loops())) return std::nullopt;

    const BufferRef result = result_of(stage);
    const Exprs point = point_of(stage.spatial_loops());
    const BufferRef copy = make<Buffer>(result->name + "_by_channels", result->dtype,
                                        extents_of(stage.spatial_loops()), "global");
    const auto into_copy = [&](const Stmt& s) -> Stmt {
      if (const auto* write = s.as<Store>()) return store(copy, point, write->value);
      const auto* step = s.as<Combine>();
      return step ? make<Combine>(Buffers{copy}, point, step->reducer, step->values) : s;
    };
    stage.init = into_copy(stage.init);
    stage.body = into_copy(stage.body);
    Nest copy_back = make_map_stage(stage.name + "_in_order", spatial,
                                    store(result, point_of(spatial), load(copy, point)));
    copy_back.renew_loops(0);
    return copy_back;
  }

  /// Inlines the transpose into the result's only reader, if that is a map. Says whether it did.
  bool inline_into_readers(const Nest& copy_back, const Users& users) {
    const BufferRef result = result_of(copy_back);
    const std::vector<size_t>& readers = users.readers(result);
    if (run_.shares(result) || readers.size() != 1) return false;
    Nest& reader = run_.stages[readers[0]];
    if (!schedule::is_pointwise(reader) || !reader.is_rectangular() ||
        !reads_once(reader, result) || has_runtime_check(reader.body))
      return false;
    reader.body = schedule::inline_loads(reader.body, {{result, copy_back}});
    tidy(reader);
    return true;
  }

  Run& run_;
  const Machine& machine_;
  Notes* notes_;
  std::vector<Nest> stages_;
  std::map<Axis, BufferRef> copies_;
};

}  // namespace

void put_channels_last(Run& run, const Machine& machine, Notes* notes) {
  ChannelsLast(run, machine, notes).run();
}

}  // namespace tenloom::autoschedule
