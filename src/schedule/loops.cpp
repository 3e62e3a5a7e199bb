// The primitives that change loops and add no block.
#include <algorithm>

#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "schedule/schedule.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

constexpr int64_t kMaxLanes = 1024;

/// Adds `guard` to the predicate of each block, and puts it around anything else.
Stmt guarded(const Stmt& s, const Expr& guard) {
  if (const auto* block = s.as<Block>()) {
    return with(*block, [&](Block& b) { b.predicate = b.predicate & guard; });
  }
  const auto* loop = s.as<For>();
  if (!s.as<Seq>() && !s.as<Allocate>() && !(loop && !loop->extent->is_volatile)) {
    return if_then(guard, s);
  }
  return downcast<StmtNode>(map_children(s, [&](const NodeRef& child) {
    return child.as<StmtNode>() ? NodeRef(guarded(downcast<StmtNode>(child), guard)) : child;
  }));
}

bool has_free_order(const Nest& nest) {
  const auto* step = nest.body.as<Combine>();
  return step && simple_operator(*step->reducer);
}

/// Whether each load of a buffer that `nest` writes is of the element that it writes.
bool reads_only_own_elements(const Nest& nest, const Stmt& scope) {
  bool only_own = true;
  for_each<Store>(nest.body, [&](const Store& written) {
    for_each<Load>(scope, [&](const Load& read) {
      only_own &= read.buffer != written.buffer || same(read.indices, written.indices);
    });
  });
  return only_own;
}

}  // namespace

Expr Schedule::name_size(const std::string& name, const Expr& size) {
  if (is_constant(size)) return size;
  const VarRef var = make<Var>(kIndex, name, kInt64, arith::can_prove(le(0, size)));
  root_ = make<Bind>(var, size, root_);
  return var;
}

arith::Facts Schedule::size_facts() const {
  arith::Facts facts;
  for (const auto* size = root_.as<Bind>(); size; size = size->body.as<Bind>()) {
    facts.assume_equal(size->var, size->value);
  }
  return facts;
}

std::pair<VarRef, VarRef> Schedule::split(const VarRef& loop, const Expr& factor,
                                          bool never_empty) {
  const auto target = find_loop(loop);
  if (target->mode != LoopKind::kSerial) {
    refuse("split", "loop '", loop->name, "' is ", info(target->mode).name, ": split it first");
  }
  arith::Facts facts = size_facts();
  if (!arith::can_prove(lt(0, factor), facts)) {
    refuse("split", "the factor ", factor, " for loop '", loop->name, "' must be positive");
  }
  const VarRef outer = copy_var(loop, "_o");
  const VarRef inner = copy_var(loop, "_i");
  const Expr pieces = ceil_div(target->extent, factor);
  const Expr count = arith::simplify(never_empty ? max(pieces, 1) : pieces, facts);
  const Expr position = outer * factor + inner;
  Stmt body = substitute(target->body, {{loop, position}});
  if (!arith::can_prove(le(count * factor, target->extent))) {
    body = guarded(body, lt(position, target->extent));
  }
  replace(target, wrap({{outer, count}, {inner, factor}}, body));
  return {outer, inner};
}

std::pair<VarRef, VarRef> Schedule::split_within(const VarRef& loop, const Expr& factor,
                                                 int64_t capacity) {
  if (is_int(factor, capacity)) return split(loop, factor);
  arith::Facts facts = size_facts();
  if (!arith::can_prove(lt(0, factor) & le(factor, capacity), facts)) {
    refuse("split", "the factor ", factor, " for loop '", loop->name, "' must be from 1 to ",
           capacity);
  }
  const auto target = find_loop(loop);
  const VarRef outer = copy_var(loop, "_o");
  const VarRef inner = copy_var(loop, "_i");
  const Stmt body = guarded(substitute(target->body, {{loop, outer * factor + inner}}),
                            lt(inner, min(factor, target->extent - outer * factor)));
  replace(
      target,
      wrap({{outer, ceil_div(target->extent, factor)}, {inner, index_constant(capacity)}}, body));
  return {outer, inner};
}

VarRef Schedule::fuse(const Vars& loops) {
  if (loops.size() == 1) return loops[0];
  const auto top = find_loop(loops.at(0));
  Exprs extents;
  Stmt body = top;
  for (const VarRef& var : loops) {
    const auto* loop = body.as<For>();
    if (!loop || loop->var != var || loop->mode != LoopKind::kSerial) {
      refuse("fuse", "loop '", var->name, "' must be serial and directly inside the one before it");
    }
    if (std::ranges::any_of(loops, [&](const VarRef& v) { return uses(loop->extent, v); })) {
      refuse("fuse", "the extent of loop '", var->name, "' depends on another of the loops");
    }
    extents.push_back(arith::simplify(max(loop->extent, 0)));
    body = loop->body;
  }
  for (const Nest& nest : nests_under(top)) {
    const auto differs = [&](const VarRef& v) { return nest.reduces(v) != nest.reduces(loops[0]); };
    if (std::ranges::any_of(loops, differs)) {
      refuse("fuse", "block '", nest.name, "' reduces over only some of the loops");
    }
  }
  const VarRef fused = make_var(join(loops, [](const VarRef& v) { return v->name; }, "_"));
  Substitution digits;
  Expr rest = fused;
  for (size_t d = loops.size(); d-- > 0;) {
    digits[loops[d]] = d == 0 ? rest : rest % extents[d];
    rest = rest / extents[d];
  }
  replace(top, wrap({{fused, arith::simplify(product(extents))}}, substitute(body, digits)));
  return fused;
}

void Schedule::reorder(const Vars& loops) {
  if (loops.size() < 2) return;
  const std::vector<Nest> nests = nests_under(find_loop(loops[0]));
  if (nests.size() != 1) {
    refuse("reorder", "loop '", loops[0]->name, "' must hold one block, not ", nests.size());
  }
  std::vector<size_t> places = transformed(loops, [&](auto& v) { return nests[0].position(v); });
  std::ranges::sort(places);
  if (std::ranges::adjacent_find(places) != places.end())
    refuse("reorder", "a loop is listed twice");
  const auto [before, top] = perfect_nest("reorder", nests[0].name, nests[0].loops[places[0]].var);

  Nest after = before;
  for (size_t i = 0; i < loops.size(); ++i)
    after.loops[places[i]] = before.loops[before.position(loops[i])];
  for (size_t i = places[0]; i < after.loops.size(); ++i) {
    for (size_t inner = i; inner < after.loops.size(); ++inner) {
      if (!uses(after.loops[i].extent, after.loops[inner].var)) continue;
      refuse("reorder", "loop '", after.loops[i].var->name, "' must stay inside '",
             after.loops[inner].var->name, "', on which its extent depends");
    }
  }
  if (!has_free_order(before) &&
      vars_of(before.reduction_loops()) != vars_of(after.reduction_loops())) {
    refuse("reorder", "the reduction loops of block '", before.name,
           "' must keep their order, since its combiner may depend on it");
  }
  replace(top, wrap({after.loops.begin() + static_cast<ptrdiff_t>(places[0]), after.loops.end()},
                    path_to(before.name).back()));
}

void Schedule::set_mode(const VarRef& loop, LoopKind mode) {
  const auto target = find_loop(loop);
  const std::string_view step = info(mode).name;
  const bool is_vector = mode == LoopKind::kVectorized;
  if (is_vector && as_int(target->extent).value_or(kMaxLanes + 1) > kMaxLanes) {
    refuse(step, "loop '", loop->name, "' has extent ", target->extent,
           ": split it, and vectorize at most ", kMaxLanes, " iterations");
  }
  if ((is_vector || mode == LoopKind::kParallel) && !is_int(target->extent, 1)) {
    Buffers private_buffers;
    for_each<Allocate>(target, [&](const Allocate& scope) {
      private_buffers.insert(private_buffers.end(), scope.buffers.begin(), scope.buffers.end());
    });
    const std::vector<Nest> nests = nests_under(target);
    const Stmt opened = sequence(transformed(nests, [](const Nest& nest) { return nest.body; }));
    for (const Nest& nest : nests) {
      const auto is_private = [&](const BufferRef& b) { return has(private_buffers, b); };
      if (std::ranges::all_of(buffers_written(nest.body), is_private)) continue;
      if (nest.reduces(loop) && !(is_vector && has_free_order(nest))) {
        refuse(step, "block '", nest.name, "' reduces over loop '", loop->name,
               "': give each iteration an accumulator of its own first");
      }
      if (!nest.reduces(loop) &&
          (!uses(nest.body, loop) || !reads_only_own_elements(nest, opened))) {
        refuse(step, "iterations of loop '", loop->name, "' share what block '", nest.name,
               "' writes: choose a loop over its spatial axes");
      }
    }
  }
  replace(target, with(*target, [&](For& changed) { changed.mode = mode; }));
}

void Schedule::specialize(const VarRef& loop, const Exprs& conditions) {
  const auto target = find_loop(loop);
  Stmt chain = target;
  for (auto it = conditions.rbegin(); it != conditions.rend(); ++it) {
    chain = if_then(*it, target, chain);
  }
  replace(target, chain);
}

}  // namespace tenloom::schedule
