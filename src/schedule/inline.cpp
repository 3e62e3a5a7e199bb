// The primitives that merge one stage into another.
#include <algorithm>

#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"
#include "schedule/schedule.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

/// From the loops of a pointwise stage to the element at `indices`.
Substitution at_element(const Nest& stage, const Exprs& indices) {
  const Exprs& own = stage.body.as<Store>()->indices;
  Substitution loops;
  for (size_t d = 0; d < own.size(); ++d) loops[own[d]] = indices[d];
  return loops;
}

/// With new variables for its Lets, so that a copy may be nested in another.
Expr renew_lets(const Expr& e) {
  return rewrite<Let>(e, [](const Let& binding) {
    const VarRef fresh = copy_var(binding.var);
    return let(fresh, binding.value, substitute(binding.body, {{binding.var, fresh}}));
  });
}

}  // namespace

bool is_pointwise(const Nest& stage) {
  const auto* write = stage.body.as<Store>();
  if (!write || write->has_effects || !stage.reduction.empty() || uses(write->value, write->buffer))
    return false;
  return same(write->buffer->shape, extents_of(stage.loops)) &&
         std::ranges::equal(write->indices, stage.loops,
                            [](const Expr& index, const Loop& loop) { return index == loop.var; });
}

Stmt inline_loads(const Stmt& s, const std::unordered_map<BufferRef, Nest>& producers) {
  return rewrite<Load>(s, [&](const Load& read) -> Expr {
    const auto found = producers.find(read.buffer);
    if (found == producers.end()) return nullptr;
    const Nest& producer = found->second;
    return substitute(renew_lets(producer.body.as<Store>()->value),
                      at_element(producer, read.indices));
  });
}

void Schedule::fuse_consumer(const std::string& block, const Nest& consumer, bool keep_result) {
  const Stmts path = path_to(block);
  Nest producer = nest(block);
  const auto* write = producer.body.as<Store>();
  const auto* step = producer.body.as<Combine>();
  if ((!write && !step) || !is_pointwise(consumer)) {
    refuse("fuse_consumer", "blocks '", block, "' and '", consumer.name,
           "' must each be one assignment");
  }
  const Buffers results = buffers_written(producer.body);
  bool is_aligned = same(results[0]->shape, extents_of(consumer.loops));
  for_each<Load>(consumer.body, [&](const Load& read) {
    is_aligned &=
        !has(results, read.buffer) || same(read.indices, consumer.body.as<Store>()->indices);
  });
  if (!is_aligned) {
    refuse("fuse_consumer", "block '", consumer.name, "' must read '", results[0]->name,
           "' only at its own point");
  }
  const Stmt epilogue =
      substitute(consumer.body, at_element(consumer, write ? write->indices : step->indices));

  if (write) {
    const Stmt direct = rewrite<Load>(epilogue, [&](const Load& read) {
      return read.buffer == write->buffer ? write->value : nullptr;
    });
    producer.body = sequence({keep_result ? producer.body : nullptr, direct});
    replace(path.back(), producer.close());
    return;
  }
  // A nest of its own follows the producer's innermost spatial loops, on the last step.
  size_t first = producer.loops.size();
  size_t depth = path.size() - 1;
  while (depth > 0 && path[depth - 1].as<For>() &&
         !producer.reduces(producer.loops[first - 1].var)) {
    --depth;
    --first;
  }
  Nest last{
      unused_block_name(consumer.name), producer.loops, {}, producer.guards, nullptr, epilogue};
  const arith::Facts none;
  for (const Loop& loop : producer.reduction_loops()) {
    const auto is_guarded = [&](const Expr& guard) { return uses(guard, loop.var); };
    if (none.bounds(loop.extent).lo < 1 || std::ranges::any_of(producer.guards, is_guarded)) {
      refuse("fuse_consumer", "the last iteration of loop '", loop.var->name,
             "' may not run block '", block, "': accumulate inside it first");
    }
    last.guards.push_back(eq(loop.var, loop.extent - 1));
  }
  last.renew_loops(first);
  replace(path[depth], sequence({path[depth], last.to_stmt(first)}));
}

}  // namespace tenloom::schedule
