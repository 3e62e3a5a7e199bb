// Horizontal fusion of neighbouring maps that use the same buffers, as in an optimizer's step.
//
//     for i: M[i] = f(M[i], G[i])        for i: M[i] = f(M[i], G[i])
//     for i: V[i] = g(V[i], G[i])   ->          V[i] = g(V[i], G[i])
#include <algorithm>

#include "graph/rewrites.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::graph {

using namespace ir;

namespace {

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

/// The two maps as one stage. Nothing unless they have a *stream*, a buffer of their own shape, in
/// common, and every stream is also used outside the run.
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
  bool are_all_shared = true;
  bool has_common_stream = false;
  Buffers streams;
  for_each<Buffer>(both.body, [&](const Buffer& buffer) {
    const bool is_stream = same(buffer.shape, shape);
    are_all_shared &= run.shares(&buffer) || !is_stream;
    if (!is_stream || has(streams, BufferRef(&buffer))) return;
    streams.emplace_back(&buffer);
    has_common_stream |= uses(first.body, &buffer) && uses(second.body, &buffer);
  });
  return are_all_shared && has_common_stream && streams.size() <= kMostStreams &&
                 works_point_by_point(both)
             ? std::optional(both)
             : std::nullopt;
}

/// Whether there is no dependence between the two stages.
bool commute(const Nest& a, const Nest& b) {
  const auto affects = [](const Nest& writer, const Nest& other) {
    return std::ranges::any_of(buffers_written(writer.body),
                               [&](const BufferRef& result) { return uses(other.code(), result); });
  };
  return !a.body->has_effects && !b.body->has_effects && !affects(a, b) && !affects(b, a);
}

}  // namespace

void merge_maps(Run& run, const Constants& constants) {
  std::vector<Nest> stages;
  for (Nest& stage : run.stages) {
    // Scalar stages in between, such as an optimizer's step count, may move ahead of the merged
    // map.
    const auto is_scalar = [](const Nest& other) { return other.loops.empty(); };
    const auto earlier = std::find_if_not(stages.rbegin(), stages.rend(), is_scalar);
    const bool may_merge =
        earlier != stages.rend() && !constants.is_constant(*earlier) &&
        !constants.is_constant(stage) &&
        std::all_of(stages.rbegin(), earlier, [&](auto& s) { return commute(*earlier, s); });
    auto both = may_merge ? merged(*earlier, stage, run) : std::nullopt;
    if (both) stages.erase(std::next(earlier).base());
    stages.push_back(std::move(both ? *both : stage));
  }
  run.stages = std::move(stages);
}

}  // namespace tenloom::graph
