// Horizontal fusion of neighbouring maps that use the same buffers, as in an optimizer's step.
//
//     for i: M[i] = f(M[i], G[i])        for i: M[i] = f(M[i], G[i])
//     for i: V[i] = g(V[i], G[i])   ->          V[i] = g(V[i], G[i])
#include <algorithm>
#include <unordered_set>

#include "graph/rewrites.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::graph {

using namespace ir;

namespace {

using BufferSet = std::unordered_set<BufferRef>;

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
/// common, and no stream is private to a run, where tiles could keep it in the cache.
std::optional<Nest> merged(const Nest& first, const Nest& second,
                           const BufferSet& private_buffers) {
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
    are_all_shared &= !private_buffers.contains(&buffer) || !is_stream;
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

/// The buffers that only one run uses.
BufferSet private_buffers_of(Graph& graph) {
  BufferSet buffers;
  rewrite_runs(graph, [&](const Run& run) {
    for (const Nest& stage : run.stages) {
      for (const BufferRef& buffer : buffers_written(stage.code())) {
        if (!run.shares(buffer)) buffers.insert(buffer);
      }
    }
  });
  return buffers;
}

/// The position of the last stage of `steps` that has loops, if only scalar stages follow it, and
/// those can move ahead of it. An optimizer's step count is such a stage.
std::optional<size_t> last_map_of(const Steps& steps) {
  const auto is_scalar = [](const Step& step) {
    return step.as<Nest>() && step.as<Nest>()->loops.empty();
  };
  const auto found = std::find_if_not(steps.rbegin(), steps.rend(), is_scalar);
  const Nest* map = found == steps.rend() ? nullptr : found->as<Nest>();
  const auto can_pass = [&](const Step& scalar) { return commute(*map, *scalar.as<Nest>()); };
  if (!map || !std::all_of(steps.rbegin(), found, can_pass)) return std::nullopt;
  return steps.rend() - found - 1;
}

}  // namespace

// This works across runs, since a map may overwrite what its neighbour has just read.
void merge_maps(Graph& graph, const Constants& constants) {
  const BufferSet private_buffers = private_buffers_of(graph);
  for_each_region(graph, [&](Region& region, const Buffers& /*outside*/) {
    Steps steps;
    for (Step& step : region.steps) {
      Nest* stage = step.as<Nest>();
      const bool may_merge = stage && !stage->loops.empty() && !constants.is_constant(*stage);
      if (const auto position = may_merge ? last_map_of(steps) : std::nullopt) {
        const Nest& earlier = *steps[*position].as<Nest>();
        auto both = constants.is_constant(earlier) ? std::nullopt
                                                   : merged(earlier, *stage, private_buffers);
        if (both) {
          *stage = std::move(*both);
          steps.erase(steps.begin() + static_cast<std::ptrdiff_t>(*position));
        }
      }
      steps.push_back(std::move(step));
    }
    region.steps = std::move(steps);
  });
}

}  // namespace tenloom::graph
