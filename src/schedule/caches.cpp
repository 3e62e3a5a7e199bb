// The primitives that put a copy between a block and a buffer, or decide where a buffer lives.
#include <algorithm>

#include "arith/dependence.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "schedule/definition.h"
#include "schedule/new_blocks.h"
#include "schedule/schedule.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

/// The prefix of `path` that ends at its first loop or block below `allocation` that `is_suitable`
/// accepts. Empty if there is none.
Stmts outermost(Stmts path, const Stmts& allocation, FunctionRef<bool(const Stmt&)> is_suitable) {
  const auto is_end = [&](const Stmt& s) {
    return (s.as<For>() || s.as<Block>()) && is_suitable(s);
  };
  const auto found = std::find_if(path.begin() + std::ssize(allocation), path.end(), is_end);
  path.erase(found == path.end() ? path.begin() : found + 1, path.end());
  return path;
}

BufferRef cache_of(const BufferRef& buffer, const std::string& name, const std::string& scope) {
  return make<Buffer>(name, buffer->dtype, buffer->shape, scope);
}

Stmt copy_nest(const std::string& name, const BufferRef& from, const BufferRef& to,
               const arith::Image& part, arith::Facts& facts) {
  const BlockRef copy =
      pointwise_block(name, to, [&](const Exprs& indices) { return load(from, indices); });
  const auto is_inside = [&](const Exprs& point) {
    return part.is_exact ? part.contains(point) : bool_constant(true);
  };
  return with_new_loops(*copy, part.box, is_inside, facts, true);
}

/// An inexact image, of which only the box is known.
arith::Image hull_as_image(const arith::Accesses& accesses, const BufferRef& buffer,
                           arith::Facts& facts) {
  arith::Image image;
  image.box = arith::hull_of(accesses, buffer->shape, facts);
  return image;
}

/// Where a fused loop runs through two adjacent axes, moves the whole subscript to the second,
/// since the hull of a quotient and a remainder would be whole rows. Returns the shape that
/// results.
///
///     A[f // n, f % n] of (m, n)   ->   A[0, f] of (1, m * n)
Exprs flatten_fused_axes(arith::Accesses& accesses, Exprs shape, arith::Facts& facts) {
  const auto remainders_in = [](const Expr& index) {
    int count = 0;
    for_each<Binary>(index, [&](const Binary& e) { count += e.op == BinaryOp::kFloorMod; });
    return count;
  };
  // A quotient and a remainder recombine only if the divisor is positive, and a buffer that is
  // accessed has no empty axis.
  const arith::Facts::Scope scope(facts);
  for (const Expr& extent : shape) facts.assume(lt(0, extent));
  for (size_t d = 1; d < shape.size(); ++d) {
    arith::Accesses joined = accesses;
    bool is_simpler = true;
    for (arith::Access& access : joined) {
      Exprs& indices = access.indices;
      const Expr whole = arith::simplify(indices[d - 1] * shape[d] + indices[d], facts);
      is_simpler &= remainders_in(whole) < remainders_in(indices[d]);
      indices[d - 1] = index_constant(0);
      indices[d] = whole;
    }
    if (!is_simpler) continue;
    accesses = std::move(joined);
    shape[d] = shape[d] * shape[d - 1];
    shape[d - 1] = index_constant(1);
  }
  return shape;
}

}  // namespace

std::string Schedule::cache_read(const std::vector<std::string>& blocks, const BufferRef& buffer,
                                 const std::string& scope) {
  constexpr std::string_view kStep = "cache_read";
  const Stmts allocation = path_to_allocation(buffer);
  const auto is_written_by = [&](const Stmt& s) { return has(buffers_written(s), buffer); };
  Stmts readers;
  std::vector<Stmts> places;
  for (const std::string& block : blocks) {
    readers.push_back(find_block(block));
    places.push_back(
        outermost(path_to(block), allocation, [&](const Stmt& s) { return !is_written_by(s); }));
    if (!uses(readers.back(), buffer) || places.back().empty()) {
      refuse(kStep, "block '", block, "' must read '", buffer->name,
             "' and not write it: use cache_write for what it writes");
    }
  }
  // The copy goes before the first reader, and must stay valid until the last.
  Stmts place = places.at(0);
  Stmt users = place.back();
  if (const Seq* steps = place.size() > 1 ? place[place.size() - 2].as<Seq>() : nullptr) {
    const auto holds_a_reader = [&](const Stmt& s) {
      return std::ranges::any_of(places, [&](const Stmts& path) { return path.back() == s; });
    };
    const auto first = std::ranges::find_if(steps->seq, holds_a_reader);
    const auto last = std::find_if(steps->seq.rbegin(), steps->seq.rend(), holds_a_reader);
    users = sequence({first, last.base()});
    place.back() = *first;
  }
  if (is_written_by(users) ||
      !std::ranges::all_of(readers, [&](const Stmt& reader) { return uses(users, reader); })) {
    refuse(kStep, "the blocks ", join(blocks), " may see different values of '", buffer->name,
           "': give each a cache of its own");
  }
  // A block's reads include those in the extents of its loops.
  arith::Accesses reads = arith::accesses_in(users, buffer);
  Vars bounded;
  std::erase_if(reads, [&](const arith::Access& read) {
    if (std::ranges::any_of(readers, [&](const Stmt& reader) { return read.is_inside(reader); }))
      return false;
    const Ref<const For> loop = read.path.back().as<For>();
    const auto holds = [&](const std::string& block) { return has(path_to(block), loop); };
    if (!loop || std::ranges::none_of(blocks, holds)) return true;
    bounded.push_back(loop->var);
    return false;
  });
  std::string name = unused_block_name(concat(buffer->name, '_', scope));
  const BufferRef cache = cache_of(buffer, name, scope);
  arith::Facts facts = facts_at(place);
  const Stmt copy = copy_nest(name, buffer, cache, hull_as_image(reads, buffer, facts), facts);
  replace(place, sequence({copy, place.back()}), {cache});
  for (const std::string& block : blocks)
    replace(find_block(block), substitute(find_block(block), {{buffer, cache}}));
  for (const VarRef& var : bounded) {
    const auto loop = find_loop(var);
    replace(loop, with(*loop, [&](For& f) { f.extent = substitute(f.extent, {{buffer, cache}}); }));
  }
  return name;
}

std::string Schedule::cache_write(const std::string& block, const BufferRef& buffer,
                                  const std::string& scope) {
  const Stmts path = path_to(block);
  const Stmts place = outermost(path, path_to_allocation(buffer), [&](const Stmt& s) {
    return !uses(replaced(s, path.back(), sequence({})), buffer) && !contains<Return>(s);
  });
  if (!has(arith::outputs_of(path.back()), buffer) || place.empty()) {
    refuse("cache_write", "block '", block, "' must write '", buffer->name,
           "' and not return: choose one of its outputs");
  }
  std::string name = unused_block_name(concat(buffer->name, '_', scope));
  const BufferRef cache = cache_of(buffer, name, scope);
  arith::Facts facts = facts_at(place);
  const arith::Accesses accesses = arith::accesses_in(place.back(), buffer);
  const auto set = arith::set_before_use(accesses, facts);
  const arith::Image part = set ? *set : hull_as_image(accesses, buffer, facts);
  const Stmt fill =
      set ? nullptr : copy_nest(unused_block_name(name + "_fill"), buffer, cache, part, facts);
  replace(place,
          sequence({fill, substitute(place.back(), {{buffer, cache}}),
                    copy_nest(name, cache, buffer, part, facts)}),
          {cache});
  return name;
}

void Schedule::set_scope(const BufferRef& buffer, const std::string& scope) {
  if (path_to_allocation(buffer).empty()) {
    refuse("set_scope", "'", buffer->name,
           "' is a parameter, whose memory is the caller's: cache it instead");
  }
  replace(root(), substitute(root(), {{buffer, cache_of(buffer, buffer->name, scope)}}));
}

void Schedule::prefetch(const VarRef& loop, const BufferRef& buffer, const Expr& distance) {
  constexpr int64_t kLineBytes = 64;
  const Stmts path = path_to(loop);
  const For& target = *path.back().as<For>();
  arith::Accesses accesses = arith::accesses_in(target.body, buffer);
  if (accesses.empty() || has(path_to_allocation(buffer), path.back())) {
    refuse("prefetch", describe(loop), " does not read '", buffer->name,
           "' from outside: choose a tensor that is computed before it");
  }
  require_in_scope("prefetch", distance, path);
  arith::Facts facts = facts_inside(path);
  const Exprs shape = flatten_fused_axes(accesses, buffer->shape, facts);
  const arith::Box box = arith::hull_of(accesses, shape, facts);
  Loops loops;
  Exprs element;
  for (size_t d = 0; d < box.origin.size(); ++d) {
    const int64_t step = d + 1 == box.origin.size() ? kLineBytes / buffer->dtype.bytes() : 1;
    loops.push_back({make_var(concat("line", d)), ceil_div(box.extents[d], step)});
    element.push_back(substitute(box.origin[d], {{loop, loop + distance}}) +
                      loops.back().var * step);
  }
  prefetch(loop, wrap(loops, prefetch_of(buffer, element)));
}

void Schedule::prefetch(const VarRef& loop, const Stmt& request) {
  const Stmt target = path_to(loop).back();
  replace(target, with(*target.as<For>(), [&](For& f) { f.body = sequence({request, f.body}); }));
}

}  // namespace tenloom::schedule
