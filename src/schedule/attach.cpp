// The primitives that move a block into a loop of its consumer or of its producer.
#include <algorithm>

#include "arith/simplify.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/printer.h"
#include "schedule/definition.h"
#include "schedule/guards.h"
#include "schedule/new_blocks.h"
#include "schedule/schedule.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

/// `body` with `part` inserted: if `before`, ahead of the first statement that uses one of the
/// buffers, and otherwise at the end.
Stmt inserted(const Stmt& body, const Stmt& part, const Buffers& buffers, bool before) {
  const auto* scope = body.as<Allocate>();
  Stmts parts = statements_of(scope ? scope->body : body);
  const auto is_user = [&](const Stmt& s) {
    return std::ranges::any_of(buffers, [&](const BufferRef& buffer) { return uses(s, buffer); });
  };
  parts.insert(before ? std::ranges::find_if(parts, is_user) : parts.end(), part);
  return allocate(scope ? scope->buffers : Buffers{}, sequence(parts));
}

std::string name_of_reader(const arith::Access& read) {
  const auto block = std::find_if(read.path.rbegin(), read.path.rend(),
                                  [](const Stmt& s) { return s.as<Block>(); });
  return block == read.path.rend() ? "a statement"
                                   : concat("block '", block->as<Block>()->name, "'");
}

/// The consumer's points that can run once the producer has written one tile of a buffer.
struct ReadyTile {
  arith::Box box;
  Expr condition;  // In terms of the consumer's `points`.

  bool operator==(const ReadyTile& other) const {
    return same(box.origin, other.box.origin) && same(box.extents, other.box.extents) &&
           same(condition, other.condition);
  }
};

ReadyTile tile_after(const Definition& consumer, const ConsumerMove& move, const BufferRef& buffer,
                     const Stmts& place) {
  constexpr std::string_view kStep = "reverse_compute_at";
  const std::string& name = consumer.block().name;
  // A tile is complete only in the last iteration of these loops.
  const Loops revisiting = move.revisiting(buffer);
  const Loops tiling = loops_other_than(move.loops, revisiting);
  for (const Loop& loop : tiling) {
    if (!uses_any(loop.extent, revisiting)) continue;
    refuse(kStep, "the extent of loop '", loop.var->name, "' changes while '", buffer->name,
           "' is unfinished, so block '", name, "' cannot read it there: choose an outer loop");
  }
  const auto is_outer = [&](const Expr& e) { return uses_any(e, tiling); };
  arith::Access write =
      consumer.require_covered(move, buffer, std::vector(buffer->shape.size(), false));
  std::erase_if(write.loops, [&](const Loop& loop) { return is_outer(loop.var); });
  arith::Facts facts = facts_inside(place);
  const arith::Image written = arith::image_of(write, facts);
  Exprs conditions = written.conditions;
  std::erase_if(conditions, [&](const Expr& condition) { return !is_outer(condition); });
  const std::vector<NodeRef> in_scope = free_items(place.back().as<For>()->body);
  for_each<Var>(all_of(conditions), [&](const Var& var) {
    if (has(in_scope, NodeRef(&var)) || has(written.coordinates, VarRef(&var))) return;
    refuse(kStep, "an inner loop decides whether '", buffer->name, "' is written there, so block '",
           name, "' cannot follow it: choose an inner loop, or compute_at its producer instead");
  });

  const arith::Accesses reads = arith::accesses_in(consumer.standalone(), buffer);
  ReadyTile tile{move.domain.box, written.at(all_of(conditions), reads[0].indices)};
  for (const Loop& loop : revisiting)
    tile.condition = tile.condition & le(loop.extent - 1, loop.var);
  std::vector<bool> is_tiled;
  Vars taken;
  for (size_t d = 0; d < buffer->shape.size(); ++d) {
    is_tiled.push_back(is_outer(written.box.origin[d]) || is_outer(written.box.extents[d]) ||
                       uses(all_of(conditions), written.coordinates[d]));
    if (!is_tiled.back()) continue;
    const auto index = arith::Polynomial::of(reads[0].indices[d]);
    const auto axis = std::ranges::find(consumer.points(), index.sole_atom(), &Loop::var);
    const auto is_alike = [&](const arith::Access& read) {
      return arith::Polynomial::of(read.indices[d]) == index;
    };
    if (!written.is_exact || axis == consumer.points().end() || has(taken, axis->var) ||
        !std::ranges::all_of(reads, is_alike)) {
      refuse(kStep, "block '", name, "' may need more of axis ", d, " of '", buffer->name,
             "' than one iteration of loop '", move.loops.back().var->name,
             "' writes: choose an outer loop, or compute_at its producer instead");
    }
    taken.push_back(axis->var);
    const auto position = axis - consumer.points().begin();
    tile.box.origin[position] = written.box.origin[d] - index.constant();
    tile.box.extents[position] = written.box.extents[d];
  }
  consumer.require_covered(move, buffer, is_tiled);
  return tile;
}

}  // namespace

void Schedule::compute_at(const std::string& block, const VarRef& at, bool keep_unit_loops,
                          bool is_shared) {
  constexpr std::string_view kStep = "compute_at";
  const Definition producer(*this, kStep, block);
  const Stmts place = path_to(at);
  const Stmt body = place.back().as<For>()->body;
  const arith::Accesses readers = producer.readers();
  if (readers.empty()) refuse(kStep, "nothing reads block '", block, "': leave it where it is");
  // Find how much of the producer's path it keeps. The loops below that are replaced by new ones.
  size_t depth = place.size() + 1;
  for (const BufferRef& buffer : producer.outputs())
    depth = std::min(depth, path_to_allocation(buffer).size());
  depth = std::min(
      depth, shared_depth(producer.path(), place) + (has(producer.path(), place.back()) ? 1 : 0));
  producer.require_only_loops_below(producer.path(), depth - 1);
  producer.require_whole_reduction(depth - 1);
  for (const arith::Access& read : readers) {
    if (!read.is_inside(body)) {
      refuse(kStep, name_of_reader(read), " reads block '", block, "' outside ", describe(at),
             ": choose a loop around all its consumers");
    }
    const auto reduces_outside = [&](const Stmt& s) {
      return s.as<Block>() && !reduction_loops_of(*s.as<Block>(), loops_on(place)).empty();
    };
    if (read.is_in_init && std::ranges::any_of(read.path, reduces_outside)) {
      refuse(kStep, "the init of ", name_of_reader(read), " reads block '", block, "' before ",
             describe(at), ": choose a loop outside its reduction");
    }
    producer.require_same_inputs(path_prefix(producer.path(), depth), read.path);
  }
  producer.require_in_scope_at(place, body.as<Allocate>());

  remove(block);
  release(producer.outputs());
  const auto loop = find_loop(at);
  // Shared memory must hold what every thread reads, so the hull also spans the threadIdx loops.
  Loops threads = is_shared || is_shared_scope(producer.outputs()[0]->scope)
                      ? loops_on(std::span(place).subspan(std::min(depth, place.size())))
                      : Loops{};
  std::erase_if(threads, [](const Loop& l) { return !bound_axis(l.attributes, "threadIdx"); });
  arith::Accesses needed;
  for (const BufferRef& buffer : producer.outputs()) {
    for (arith::Access& read : arith::accesses_in(loop->body, buffer)) {
      read.indices = producer.point_at(buffer, read.indices);
      read.loops.insert(read.loops.begin(), threads.begin(), threads.end());
      needed.push_back(std::move(read));
    }
  }
  arith::Facts facts = facts_inside(place);
  const arith::Box box = arith::hull_of(needed, extents_of(producer.points()), facts);
  const auto always = [](const Exprs&) { return bool_constant(true); };
  const Stmt nest =
      with_new_loops(*producer.self_contained(depth - 1), box, always, facts, keep_unit_loops);
  replace(loop, with(*loop, [&](For& f) {
            f.body = allocate(producer.outputs(), inserted(f.body, nest, producer.outputs(), true));
          }));
}

void Schedule::ensure_last_iterations(const std::string& block, const VarRef& at) {
  constexpr std::string_view kStep = "reverse_compute_at";
  const ConsumerMove move = Definition(*this, kStep, block).follow(path_to(at));
  for (const Loop& loop : move.revisiting(move.produced[0])) {
    const Stmts path = path_to(loop.var);
    const For& whole = *path.back().as<For>();
    if ((loop.mode != LoopKind::kSerial && loop.mode != LoopKind::kUnrolled) ||
        !has_invariant_extent(whole)) {
      refuse(kStep, describe(loop.var), " has no last iteration in which '", move.produced[0]->name,
             "' is known to be finished for block '", block, "': choose a loop outside it");
    }
    arith::Facts facts = facts_at(path);
    if (arith::can_prove(lt(0, whole.extent), facts)) continue;
    replace(path.back(), with(whole, [&](For& f) {
              f.body = guarded(f.body, lt(f.var, f.extent), {f.var});
              f.extent = max(f.extent, 1);
            }));
  }
}

void Schedule::reverse_compute_at(const std::string& block, const VarRef& at,
                                  bool keep_unit_loops) {
  constexpr std::string_view kStep = "reverse_compute_at";
  ensure_last_iterations(block, at);
  const Definition consumer(*this, kStep, block);
  const Stmts place = path_to(at);
  const ConsumerMove move = consumer.follow(place);
  const ReadyTile tile = tile_after(consumer, move, move.produced[0], place);
  for (const BufferRef& buffer : std::span(move.produced).subspan(1)) {
    if (tile_after(consumer, move, buffer, place) == tile) continue;
    refuse(kStep, describe(at), " writes different parts of '", move.produced[0]->name, "' and '",
           buffer->name, "', which block '", block, "' reads: choose an outer loop");
  }
  arith::Facts facts = facts_inside(place);
  const auto is_ready = [&](const Exprs& point) {
    Substitution values;
    for (size_t d = 0; d < point.size(); ++d) values[consumer.points()[d].var] = point[d];
    return move.domain.contains(point) & substitute(tile.condition, values);
  };
  const Stmt nest = with_new_loops(consumer.block(), tile.box, is_ready, facts, keep_unit_loops);
  remove(block);
  const auto loop = find_loop(at);
  replace(loop, with(*loop, [&](For& f) { f.body = inserted(f.body, nest, {}, false); }));
}

}  // namespace tenloom::schedule
