// The primitives that merge one stage into another.
#include <algorithm>

#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/share.h"
#include "ir/traverse.h"
#include "schedule/definition.h"
#include "schedule/schedule.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

/// Maps the loop variables of a pointwise stage to the subscripts `indices`.
Substitution at_element(const Nest& stage, const Exprs& indices) {
  const Exprs& own = stage.body.as<Store>()->indices;
  Substitution loops;
  for (size_t d = 0; d < own.size(); ++d) loops[own[d]] = indices[d];
  return loops;
}

/// `e` with new variables for its Lets, so that one copy may be nested in another.
Expr renew_lets(const Expr& e) {
  return rewrite<Let>(e, [](const Let& binding) {
    const VarRef fresh = copy_var(binding.var);
    return let(fresh, binding.value, substitute(binding.body, {{binding.var, fresh}}));
  });
}

constexpr uint32_t kMaxInlinedSize = 50000;

const Store& sole_assignment(std::string_view step, const Block& block) {
  const auto* write = block.body.as<Store>();
  if (!write || block.init || !reduction_bindings(block).empty() || write->has_effects ||
      write->mask || write->value->dtype.is_vector()) {
    refuse(step, "block '", block.name,
           "' is not one assignment to each element: attach it to a loop instead");
  }
  return *write;
}

/// `s` with `value_at(indices)` for each load of `buffer`. Loads of one element share their value.
Stmt replace_loads(const Stmt& s, const BufferRef& buffer,
                   FunctionRef<Expr(const Exprs&)> value_at) {
  std::vector<std::pair<Exprs, Expr>> known;
  Stmt replaced = rewrite<Load>(s, [&](const Load& read) -> Expr {
    if (read.buffer != buffer) return nullptr;
    for (const auto& [indices, value] : known) {
      if (same(indices, read.indices)) return value;
    }
    return known.emplace_back(read.indices, renew_lets(value_at(read.indices))).second;
  });
  if (const auto* write = replaced.as<Store>())
    return with(*write, [](Store& w) { w.value = name_shared(w.value); });
  if (!replaced.as<Combine>()) return replaced;
  return with(*replaced.as<Combine>(),
              [](Combine& step) { step.values = transformed(step.values, name_shared); });
}

}  // namespace

bool is_pointwise(const Nest& stage) {
  const auto* write = stage.body.as<Store>();
  if (!write || write->has_effects || stage.init || write->mask || !stage.reduction.empty() ||
      uses(write->value, write->buffer))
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
  // The producer reduces. The epilogue gets a copy of its innermost spatial loops, placed after
  // them, and runs only in the last iteration of each reduction loop.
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

std::vector<std::string> Schedule::separate_stores(const std::string& block) {
  const BlockRef whole = find_block(block);
  for (const BufferRef& buffer : buffers_written(whole)) {
    if (!whole->init && !has(buffers_read(whole), buffer)) continue;
    refuse("compute_inline", "the results of block '", block,
           "' depend on each other: attach it to a loop instead");
  }
  std::vector<std::string> names;
  Stmts parts;
  for (const Stmt& write : statements_of(whole->body)) {
    names.push_back(unused_block_name(concat(block, "_v", names.size())));
    parts.emplace_back(
        make<Block>(names.back(), whole->axes, whole->bindings, whole->predicate, nullptr, write));
  }
  replace(whole, sequence(parts));
  return names;
}

void Schedule::compute_inline(const std::string& block) {
  constexpr std::string_view kStep = "compute_inline";
  const Definition producer(*this, kStep, block);
  const Store& write = sole_assignment(kStep, producer.block());
  const arith::Accesses reads = producer.readers();
  Stmts users;
  for (const arith::Access& read : reads) {
    if (read.is_pointer || read.path.back()->size > kMaxInlinedSize) {
      refuse(kStep, "'", write.buffer->name,
             "' is passed to a call, or its reader has grown too large: leave block '", block,
             "' a stage of its own");
    }
    producer.require_same_inputs(path_to_allocation(write.buffer), read.path);
    if (std::ranges::none_of(users, [&](const Stmt& user) { return read.is_inside(user); }))
      users.push_back(read.path.back());
  }
  const auto value_at = [&](const Exprs& indices) {
    if (!indices.empty() && indices.back()->dtype.is_vector()) {
      refuse(kStep, "'", write.buffer->name, "' is read as vectors: leave block '", block,
             "' a stage of its own");
    }
    // A cache's copy may read elements that the producer never writes. Nothing uses those, so
    // they become zero.
    return if_then_else(producer.defines(write.buffer, indices),
                        substitute(write.value, producer.axes_at(write.buffer, indices)), 0);
  };
  for (const Stmt& user : users) replace(user, replace_loads(user, write.buffer, value_at));
  remove(block);
  release({write.buffer});
}

void Schedule::reverse_compute_inline(const std::string& block) {
  constexpr std::string_view kStep = "reverse_compute_inline";
  const Definition consumer(*this, kStep, block);
  const Store& write = sole_assignment(kStep, consumer.block());
  const std::vector<std::string> sources = producers_of(block);
  if (sources.empty())
    refuse(kStep, "block '", block, "' reads what no other block writes: use compute_inline");
  const Definition producer(*this, kStep, sources.back());
  const Store& source = sole_assignment(kStep, producer.block());
  const arith::Accesses reads = arith::accesses_in(consumer.standalone(), source.buffer);
  const auto is_alike = [&](const arith::Access& read) {
    return same(read.indices, reads[0].indices);
  };
  if (producer.readers().size() != reads.size() || !std::ranges::all_of(reads, is_alike)) {
    refuse(kStep, "block '", block, "' must be the only reader of '", source.buffer->name,
           "', at one element for each of its own: use reverse_compute_at");
  }
  const ConsumerMove move = consumer.follow(producer.path());
  arith::Facts facts = facts_at(move.scope);
  const arith::Image read = arith::image_of(reads[0].indices, consumer.points(), {}, facts);
  if (!read.is_exact || read.iterations.size() < consumer.points().size()) {
    refuse(kStep, "block '", block, "' reads an element of '", source.buffer->name,
           "' more than once: use reverse_compute_at");
  }
  if (const Loops again = move.revisiting(source.buffer); !again.empty()) {
    refuse(kStep, "'", source.buffer->name, "' may be unfinished after an iteration of ",
           describe(again[0].var), ": use reverse_compute_at");
  }
  consumer.require_covered(move, source.buffer, std::vector(source.indices.size(), true));

  const Exprs point = transformed(consumer.points(), [&](const Loop& axis) {
    return arith::simplify(read.iteration(axis.var, source.indices));
  });
  const Stmt body =
      substitute(replace_loads(&write, source.buffer, [&](const Exprs&) { return source.value; }),
                 consumer.axes_for(point));
  arith::Facts inside = facts_inside(producer.path());
  const Expr needed = unproven(read.contains(source.indices) & move.domain.contains(point), inside);
  replace(producer.path().back(), with(producer.block(), [&](Block& fused) {
            fused.body = body;
            fused.predicate = fused.predicate & substitute(needed, bindings_of(fused));
          }));
  remove(block);
  release({source.buffer});
}

}  // namespace tenloom::schedule
