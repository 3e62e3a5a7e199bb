// In-place updates: removes a copy from a temporary by giving the temporary the memory of the
// copy's target.
//
//     T = copy(S); T[i] = v; read(T); S = copy(T)    ->    S[i] = v; read(S)
#include <algorithm>
#include <set>

#include "arith/simplify.h"
#include "graph/rewrites.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/printer.h"
#include "runtime/text.h"
#include "schedule/schedule.h"

namespace tenloom::graph {

using namespace ir;

namespace {

bool are_alike(const Buffer& a, const Buffer& b) {
  const auto are_equal = [](const Expr& x, const Expr& y) {
    return same(x, y) || arith::can_prove(eq(x, y));
  };
  return a.dtype == b.dtype && a.scope == b.scope &&
         std::ranges::equal(a.shape, b.shape, are_equal);
}

struct BufferCopy {
  BufferRef from;
  BufferRef to;
};

/// Nothing unless the step copies all of one buffer to another of the same type and shape.
std::optional<BufferCopy> as_copy(const Step& step) {
  const auto* stage = step.as<Nest>();
  const auto* write = stage ? stage->body.as<Store>() : nullptr;
  const auto* read = write ? write->value.as<Load>() : nullptr;
  const bool is_whole = read && !stage->init && stage->reduction.empty() &&
                        write->indices == point_of(stage->loops) &&
                        read->indices == write->indices &&
                        same(write->buffer->shape, extents_of(stage->loops)) &&
                        are_alike(*read->buffer, *write->buffer);
  return is_whole ? std::optional(BufferCopy{read->buffer, write->buffer}) : std::nullopt;
}

/// Whether the step is a map into `result`, and reads `source` only where it is about to write.
bool overwrites_as_it_reads(const Step& step, const BufferRef& result, const BufferRef& source) {
  const auto* stage = step.as<Nest>();
  if (!stage || !schedule::is_pointwise(*stage) || result_of(*stage) != result) return false;
  bool is_at_point = true;
  for_each<Load>(stage->body, [&](const Load& read) {
    is_at_point &= read.buffer != source || read.indices == result_indices(*stage);
  });
  return is_at_point;
}

/// Removes copies from temporaries, by giving the temporary the memory of the copy's target.
class CopyRemover {
 public:
  CopyRemover(Region& region, const Buffers& outside) : steps_(region.steps), outside_(outside) {
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Stmt code = steps_[i].code();
      for_each<Buffer>(code, [&](const Buffer& buffer) { users_[&buffer].insert(i); });
      for (const BufferRef& buffer : buffers_written(code)) writers_[buffer].insert(i);
    }
  }

  /// Goes from the last step to the first, so that a chain of updates reaches its first buffer.
  void run(const Constants& constants) {
    for (size_t i = steps_.size(); i-- > 0;) {
      const auto copy = as_copy(steps_[i]);
      if (!copy || constants.contains(copy->from)) continue;
      if (copy->from != copy->to && !(is_worth_it(*copy, i) && can_share(*copy, i))) continue;
      steps_[i] = Opaque{sequence({})};
      for (auto* places : {&users_, &writers_}) {
        (*places)[copy->from].erase(i);
        (*places)[copy->to].erase(i);
      }
      if (copy->from != copy->to) merge(*copy);
    }
    std::erase_if(steps_, [](Step& s) { return s.as<Opaque>() && is_empty(s.as<Opaque>()->code); });
  }

 private:
  /// Positions among the region's steps.
  using Places = std::set<size_t>;

  /// False for a copy that is the first use and the only write of its target, and the only reader
  /// of a stage's result. Such a copy fuses with that stage as its epilogue.
  bool is_worth_it(const BufferCopy& copy, size_t position) {
    const Places& writers = writers_[copy.from];
    return writers.size() != 1 || !steps_[*writers.begin()].as<Nest>() ||
           writers_[copy.to].size() > 1 || *users_[copy.to].begin() < position ||
           users_[copy.from].size() > 2;
  }

  /// Whether the two buffers of the copy at `position` can be one, since they never hold different
  /// values that are both live.
  bool can_share(const BufferCopy& copy, size_t position) {
    const auto& [from, to] = copy;
    if (has(outside_, from) || writers_[from].empty() || *writers_[from].rbegin() > position)
      return false;
    // The target's old value must be dead once the temporary is written.
    const size_t first = *users_[from].begin();
    for (const size_t user : users_[to]) {
      if (user >= first && user < position &&
          (user != first || !overwrites_as_it_reads(steps_[user], from, to)))
        return false;
    }
    // The temporary must be dead once the target is written again.
    const size_t last = *users_[from].rbegin();
    const auto next = writers_[to].upper_bound(position);
    return next == writers_[to].end() || *next > last ||
           (*next == last && overwrites_as_it_reads(steps_[last], to, from));
  }

  void merge(const BufferCopy& copy) {
    for (const size_t user : users_[copy.from]) {
      Region alone{{std::move(steps_[user])}};
      rename(alone, {{copy.from, copy.to}});
      steps_[user] = std::move(alone.steps[0]);
    }
    for (auto* places : {&users_, &writers_}) {
      Places moved = std::exchange((*places)[copy.from], {});
      (*places)[copy.to].merge(moved);
    }
  }

  Steps& steps_;
  const Buffers& outside_;
  std::unordered_map<BufferRef, Places> users_;
  std::unordered_map<BufferRef, Places> writers_;
};

}  // namespace

PrimFuncRef with_aliases(const PrimFuncRef& func, const Aliases& aliases) {
  if (aliases.empty()) return func;
  Graph graph(func);
  Buffers outputs;
  for (const auto& [output_position, input_position] : aliases) {
    const BufferRef output = func->params.at(output_position).as<Buffer>();
    const BufferRef input = func->params.at(input_position).as<Buffer>();
    if (!output || !input || !are_alike(*output, *input)) {
      fail(ErrorKind::kSchedule, "an output can replace only an input of its own dtype and shape, ",
           "and ", func->params[output_position], " is not like ", func->params[input_position]);
    }
    const Loops loops =
        transformed(input->shape, [](const Expr& n) { return Loop{make_var("i"), n}; });
    const Stmt copy_back = store(input, point_of(loops), load(output, point_of(loops)));
    graph.body.steps.emplace_back(make_map_stage(input->name + "_in_place", loops, copy_back));
    outputs.push_back(output);
  }
  graph.body.temporaries = joined({graph.body.temporaries, outputs});
  graph.func = with(*func, [&](PrimFunc& f) {
    std::erase_if(f.params, [&](const NodeRef& param) { return has(outputs, param); });
  });
  return graph.to_function();
}

void update_in_place(Graph& graph, const Constants& constants) {
  for_each_region(graph, [&](Region& region, const Buffers& outside) {
    if (std::ranges::any_of(region.steps, [](const Step& s) { return as_copy(s).has_value(); }))
      CopyRemover(region, outside).run(constants);
  });
}

}  // namespace tenloom::graph
