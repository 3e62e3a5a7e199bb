#include <algorithm>

#include "graph/access.h"
#include "graph/rewrites.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::graph {

using namespace ir;

namespace {

constexpr size_t kMaxStages = 16;

struct Group {
  std::vector<size_t> members;  // The last stage first.
  bool is_weighted = false;
};

class Grouper {
 public:
  Grouper(const Run& run, const Constants& constants)
      : run_(run),
        constants_(constants),
        stages_(run.stages),
        users_(run),
        homes_(stages_.size()),
        is_epilogue_(stages_.size()) {}

  Steps kernels() {
    std::vector<bool> is_weighted(stages_.size());
    for (size_t i = 0; i < stages_.size(); ++i) {
      is_weighted[i] = has_weights(stages_[i], constants_);
      if (const auto reader = is_weighted[i] ? epilogue_of(i) : std::nullopt)
        is_epilogue_[*reader] = true;
    }
    for (size_t i = stages_.size(); i-- > 0;) {
      homes_[i] = (is_weighted[i] ? home_of_sum(i) : home_of(i)).value_or(groups_.size());
      if (homes_[i] == groups_.size()) groups_.emplace_back();
      groups_[homes_[i]].members.push_back(i);
      groups_[homes_[i]].is_weighted |= is_weighted[i];
    }
    std::ranges::reverse(groups_);
    return transformed(groups_, [this](const Group& group) { return kernel_of(group); });
  }

 private:
  std::optional<size_t> epilogue_of(size_t i) {
    const BufferRef result = result_of(stages_[i]);
    const std::vector<size_t>& users = users_.readers(result);
    if (users.size() != 1 || run_.shares(result) || !as_epilogue(stages_[users[0]], stages_[i]))
      return std::nullopt;
    return users[0];
  }

  std::optional<size_t> home_of_sum(size_t i) {
    const auto reader = epilogue_of(i);
    return reader && !groups_[homes_[*reader]].is_weighted ? std::optional(homes_[*reader])
                                                           : std::nullopt;
  }

  std::optional<size_t> home_of(size_t i) {
    std::optional<size_t> home;
    for (const BufferRef& result : buffers_written(stages_[i].body)) {
      if (run_.shares(result) || is_epilogue_[i]) return std::nullopt;
      for (const size_t reader : users_.readers(result)) {
        if (home.value_or(homes_[reader]) != homes_[reader] || is_epilogue_[reader] ||
            constants_.decide(stages_[reader]) != constants_.decide(stages_[i]))
          return std::nullopt;
        home = homes_[reader];
      }
    }
    if (!home || groups_[*home].members.size() >= kMaxStages) return std::nullopt;
    return !groups_[*home].is_weighted || only_pads(stages_[i]) ? home : std::nullopt;
  }

  Step kernel_of(const Group& group) const {
    const Nest& last = stages_[group.members[0]];
    Stmts code;
    Buffers temporaries;
    std::vector<std::string> names;
    for (auto member = group.members.rbegin(); member != group.members.rend(); ++member) {
      const Nest& stage = stages_[*member];
      code.push_back(stage.to_stmt());
      if (&stage != &last)
        std::ranges::copy(buffers_written(stage.body), std::back_inserter(temporaries));
      // Without the number that made it unique.
      const std::string name = stage.name.substr(0, stage.name.find_last_not_of("_0123456789") + 1);
      if ((&stage == &last || !stage.reduction.empty()) && !has(names, name)) names.push_back(name);
    }
    return Opaque{
        allocate(temporaries, sequence(code)),
        concat(join(names, std::identity(), " + "), ' ', tuple_text(result_of(last)->shape))};
  }

  const Run& run_;
  const Constants& constants_;
  const std::vector<Nest>& stages_;
  Users users_;
  std::vector<size_t> homes_;
  std::vector<bool> is_epilogue_;
  std::vector<Group> groups_;
};

/// Whether each access to a buffer that the stage writes is at its own point.
bool works_point_by_point(const Nest& stage) {
  const auto is_own = [&](const BufferRef& buffer, const Exprs& indices) {
    return indices == point_of(stage.loops) && same(buffer->shape, extents_of(stage.loops));
  };
  if (stage.init || !stage.reduction.empty() || !stage.guards.empty() || stage.body->has_effects)
    return false;
  bool is_plain = std::ranges::all_of(statements_of(stage.body), [&](const Stmt& s) {
    return s.as<Store>() && is_own(s.as<Store>()->buffer, s.as<Store>()->indices);
  });
  const Buffers results = buffers_written(stage.body);
  for_each<Load>(stage.body, [&](const Load& read) {
    is_plain &= !has(results, read.buffer) || is_own(read.buffer, read.indices);
  });
  return is_plain;
}

/// The two as one stage, if both give shared results from shared buffers, some of them the same.
std::optional<Nest> merged(const Nest& first, const Nest& second, const Run& run) {
  constexpr size_t kMostStreams = 12;  // Hardware prefetchers follow 16 or more.
  const Exprs shape = extents_of(first.loops);
  if (!same(shape, extents_of(second.loops)) || !works_point_by_point(first) ||
      !works_point_by_point(second))
    return std::nullopt;
  Substitution loops;
  for (size_t d = 0; d < shape.size(); ++d) loops[second.loops[d].var] = first.loops[d].var;
  Nest both = first;
  both.name = second.name;
  both.body = sequence({first.body, substitute(second.body, loops)});
  bool is_apart = true;
  bool has_common_stream = false;
  Buffers streams;
  for_each<Buffer>(both.body, [&](const Buffer& buffer) {
    const bool is_stream = same(buffer.shape, shape);
    is_apart &= run.shares(&buffer) || !is_stream;
    if (!is_stream || has(streams, BufferRef(&buffer))) return;
    streams.emplace_back(&buffer);
    has_common_stream |= uses(first.body, &buffer) && uses(second.body, &buffer);
  });
  return is_apart && has_common_stream && streams.size() <= kMostStreams &&
                 works_point_by_point(both)
             ? std::optional(both)
             : std::nullopt;
}

}  // namespace

void merge_maps(Run& run, const Constants& constants) {
  std::vector<Nest> stages;
  for (Nest& stage : run.stages) {
    const bool may_merge =
        !stages.empty() && !constants.decide(stages.back()) && !constants.decide(stage);
    auto both = may_merge ? merged(stages.back(), stage, run) : std::nullopt;
    if (both) stages.pop_back();
    stages.push_back(std::move(both ? *both : stage));
  }
  run.stages = std::move(stages);
}

Steps group_stages(const Run& run, const Constants& constants) {
  return Grouper(run, constants).kernels();
}

}  // namespace tenloom::graph
