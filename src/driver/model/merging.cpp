#include <algorithm>
#include <set>

#include "arith/simplify.h"
#include "driver/model/network.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"
#include "schedule/schedule.h"

namespace tenloom::driver {

using namespace ir;

namespace {

/// Gives a reduction the shape of the map that reads it, if they differ by a reshape of rows.
void align(Nest& reduction, Nest& map) {
  const auto* step = reduction.body.as<Combine>();
  const Store& write = *map.body.as<Store>();
  if (!step || step->buffers.size() != 1 || !reduction.is_rectangular()) return;
  const BufferRef old = step->buffers[0];
  const Exprs& shape = write.buffer->shape;
  if (same(old->shape, shape) || shape.empty() || old->shape.empty() ||
      !same(old->shape.back(), shape.back()))
    return;
  Exprs indices;
  for_each<Load>(map.body, [&](const Load& read) {
    if (read.buffer == old) indices = read.indices;
  });
  arith::Facts facts = map.facts();
  if (!arith::can_prove(eq(flat_index(*old, indices), flat_index(*write.buffer, write.indices)),
                        facts) ||
      !arith::can_prove(eq(product(old->shape), product(shape))))
    return;

  const BufferRef result = with(*old, [&](Buffer& b) { b.shape = shape; });
  Substitution points;
  for (size_t d = 0; d < indices.size(); ++d) points[step->indices[d]] = indices[d];
  reduction.init =
      store(result, write.indices, substitute(reduction.init.as<Store>()->value, points));
  reduction.body = make<Combine>(Buffers{result}, write.indices, step->reducer,
                                 Exprs{substitute(step->values[0], points)});
  const Loops depth = reduction.reduction_loops();
  reduction.loops = map.loops;
  reduction.loops.insert(reduction.loops.end(), depth.begin(), depth.end());
  reduction.renew_loops(0);
  Network::tidy(reduction);
  const Expr element = load(result, write.indices);
  map.body = rewrite<Load>(
      map.body, [&](const Load& read) { return read.buffer == old ? element : nullptr; });
}

/// Rounding to 16 bits is not one: done once, it halves what every reader has to load.
bool is_view(const Nest& stage) {
  if (!schedule::is_pointwise(stage) || contains<StringImm>(stage.body)) return false;
  const Expr& value = stage.body.as<Store>()->value;
  return autoschedule::is_free(value) && !(value.as<Cast>() && value->dtype.is_half());
}

}  // namespace

void inline_views(Network& network) {
  const autoschedule::Users users(network.graph);
  std::vector<Nest>& stages = network.graph.stages;
  std::unordered_map<BufferRef, Nest> views;
  std::vector<Nest> kept;
  for (Nest& stage : stages) {
    stage.init = schedule::inline_loads(stage.init, views);
    stage.body = schedule::inline_loads(stage.body, views);
    Network::tidy(stage);
    const BufferRef result = Network::result_of(stage);
    const auto is_plain = [&](size_t reader) {
      return autoschedule::has_plain_reads(stages[reader], result);
    };
    if (!network.is_output(result) && is_view(stage) &&
        std::ranges::all_of(users.readers(result), is_plain)) {
      views.emplace(result, stage);
      continue;
    }
    const Buffers results = buffers_written(stage.body);
    if (network.is_constant(stage.code()) &&
        std::ranges::none_of(results, [&](auto& b) { return network.is_output(b); }))
      network.constants.insert(results.begin(), results.end());
    kept.push_back(stage);
  }
  stages = std::move(kept);
}

void merge_maps(Network& network) {
  constexpr uint32_t kMaxMergedSize = 400;
  std::vector<Nest>& stages = network.graph.stages;
  std::unordered_map<BufferRef, std::set<size_t>> readers;
  std::vector<bool> is_gone(stages.size());
  for (size_t i = stages.size(); i-- > 0;) {
    Nest& stage = stages[i];
    const BufferRef result = Network::result_of(stage);
    size_t home = i;
    if (readers[result].size() == 1 && !network.is_output(result)) {
      Nest& reader = stages[*readers[result].begin()];
      if (schedule::is_pointwise(reader) &&
          network.is_constant(reader) == network.is_constant(stage) &&
          autoschedule::reads_once(reader, result) &&
          autoschedule::has_plain_reads(reader, result)) {
        if (!schedule::is_pointwise(stage)) {
          if (!network.is_constant(stage)) align(stage, reader);
        } else if (const Stmt merged = schedule::inline_loads(reader.body, {{result, stage}});
                   merged->size <= kMaxMergedSize) {
          reader.body = merged;
          Network::tidy(reader);
          home = *readers[result].begin();
        }
      }
    }
    is_gone[i] = home != i;
    for (const BufferRef& buffer : buffers_read(stage.code())) readers[buffer].insert(home);
  }
  std::erase_if(stages,
                [&, first = stages.data()](const Nest& stage) { return is_gone[&stage - first]; });
}

}  // namespace tenloom::driver
