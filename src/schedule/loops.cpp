// The primitives that change loops and add no block.
#include <algorithm>

#include "arith/dependence.h"
#include "arith/simplify.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "schedule/algebra.h"
#include "schedule/guards.h"
#include "schedule/schedule.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

/// Whether the accesses all belong to one commutative reduction whose init is outside `loops`, so
/// that those loops may run in any order.
bool is_commutative_reduction(const arith::Accesses& accesses, const Vars& loops) {
  const Combine* step = nullptr;
  for (const arith::Access& access : accesses) {
    if (access.is_in_init) {
      const bool starts_again =
          std::ranges::any_of(access.loops, [&](const Loop& l) { return has(loops, l.var); });
      if (starts_again || !same(access.indices, accesses.back().indices) ||
          all_of(access.guards)->is_volatile)
        return false;
    } else if (step || !access.writes || !access.path.back().as<Combine>()) {
      return false;
    } else {
      step = access.path.back().as<Combine>();
    }
  }
  return step && algebra_of(*step->reducer) == Algebra::kCommutative;
}

}  // namespace

Expr Schedule::name_size(const std::string& name, const Expr& size) {
  if (is_constant(size)) return size;
  const VarRef var = make<Var>(kIndex, name, kInt64, arith::can_prove(le(0, size)));
  replace(root(), make<Bind>(var, size, root()));
  return var;
}

arith::Facts Schedule::size_facts() const {
  arith::Facts facts;
  for (const auto* size = root().as<Bind>(); size; size = size->body.as<Bind>()) {
    facts.assume_equal(size->var, size->value);
  }
  return facts;
}

void Schedule::replace_by_digits(const VarRef& loop, const Loops& digits, const Expr& position,
                                 const Expr& guard) {
  const auto target = find_loop(loop);
  if (target->mode != LoopKind::kSerial) {
    refuse("split", describe(loop), " is ", info(target->mode).name, ": split it first");
  }
  Loops loops = digits;
  loops[0].attributes = target->attributes;
  const Stmt body = substitute(target->body, {{loop, position}});
  replace(target, wrap(loops, is_int(guard, 1) ? body : guarded(body, guard, vars_of(digits))));
}

Vars Schedule::split(const VarRef& loop, Exprs factors, const std::vector<std::string>& names) {
  const Expr whole = extent(loop);
  const Stmts path = path_to(loop);
  arith::Facts facts = facts_at(path);
  if (factors.empty() || std::ranges::count(factors, Expr()) > 1) {
    refuse("split", describe(loop), " needs a list of factors, of which at most one is None");
  }
  if (!has_invariant_extent(*path.back().as<For>())) {
    refuse("split", "the extent of ", describe(loop),
           " may change as the loop runs: split another loop");
  }
  // If a spatial loop's extent depends on a reduction loop, so would the guard of its split, which
  // would then not apply to the init.
  for_each<Block>(path.back(), [&](const Block& block) {
    const Loops steps = reduction_loops_of(block, loops_on(path));
    if (!block.init || has(vars_of(steps), loop) || !uses_any(whole, steps)) return;
    refuse("split", "the extent of ", describe(loop),
           " changes with the steps of the reduction: split another loop");
  });
  Expr given = index_constant(1);
  for (const Expr& factor : factors) {
    if (!factor) continue;
    const int64_t value = as_int(factor).value_or(1);
    if (value <= 0 || value > INT32_MAX / as_int(given).value_or(1) || factor->is_volatile) {
      refuse("split", "the factor ", factor, " for ", describe(loop),
             " must be positive, and the factors together below 2**31");
    }
    require_in_scope("split", factor, path);
    given = given * factor;
  }
  for (Expr& factor : factors) {
    if (factor && !arith::can_prove(lt(0, factor), facts)) factor = max(factor, 1);
  }
  if (const auto open = std::ranges::find(factors, Expr()); open != factors.end()) {
    *open = index_constant(1);
    *open = arith::simplify(ceil_div(max(whole, 0), product(factors)), facts);
  } else if (!arith::can_prove(le(whole, product(factors)), facts)) {
    refuse("split", "the factors ", tuple_text(factors), " may not cover the ", whole,
           " iterations of ", describe(loop), ": leave one of them None");
  }
  Loops digits;
  Expr position = index_constant(0);
  for (size_t d = 0; d < factors.size(); ++d) {
    digits.push_back({with(*copy_var(loop), [&](Var& v) { v.name = names.at(d); }), factors[d]});
    const Exprs inner_factors(factors.begin() + static_cast<ptrdiff_t>(d) + 1, factors.end());
    position = position + digits[d].var * product(inner_factors);
  }
  const bool divides = arith::can_prove(le(product(factors), whole), facts);
  replace_by_digits(loop, digits, position, divides ? bool_constant(true) : lt(position, whole));
  return vars_of(digits);
}

std::pair<VarRef, VarRef> Schedule::split(const VarRef& loop, const Expr& factor,
                                          bool never_empty) {
  arith::Facts facts = size_facts();
  if (!arith::can_prove(lt(0, factor), facts)) {
    refuse("split", "the factor ", factor, " for loop '", loop->name, "' must be positive");
  }
  const Expr whole = extent(loop);
  const VarRef outer = copy_var(loop, "_o");
  const VarRef inner = copy_var(loop, "_i");
  const Expr pieces = ceil_div(whole, factor);
  const Expr count = arith::simplify(never_empty ? max(pieces, 1) : pieces, facts);
  const Expr position = outer * factor + inner;
  const bool divides = arith::can_prove(le(count * factor, whole));
  replace_by_digits(loop, {{outer, count}, {inner, factor}}, position,
                    divides ? bool_constant(true) : lt(position, whole));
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
  const Expr whole = extent(loop);
  const VarRef outer = copy_var(loop, "_o");
  const VarRef inner = copy_var(loop, "_i");
  replace_by_digits(loop, {{outer, ceil_div(whole, factor)}, {inner, index_constant(capacity)}},
                    outer * factor + inner, lt(inner, min(factor, whole - outer * factor)));
  return {outer, inner};
}

VarRef Schedule::fuse(const Vars& loops, const std::string& name) {
  if (loops.empty()) refuse("fuse", "expected at least one loop");
  const auto top = find_loop(loops[0]);
  if (loops.size() == 1) return loops[0];
  Loops parts;
  Attributes attributes;
  Stmt body = top;
  for (const VarRef& var : loops) {
    const auto* loop = body.as<For>();
    if (!loop || loop->var != var || loop->mode != LoopKind::kSerial) {
      refuse("fuse", describe(var), " must be serial and directly inside the one before it: ",
             "reorder the loops first, and fuse them before anything else is done to them");
    }
    if (loop->extent->is_volatile || uses_any(loop->extent, parts)) {
      refuse("fuse", "the extent of ", describe(var),
             " depends on data or on another of the loops: leave it out");
    }
    parts.push_back({var, arith::simplify(max(loop->extent, 0))});
    for (const auto& attribute : loop->attributes)
      set_attribute(attributes, attribute->key, attribute->value);
    body = loop->body;
  }
  for_each<Block>(top, [&](const Block& block) {
    const Loops steps = reduction_loops_of(block, parts);
    if (steps.empty() || steps.size() == parts.size()) return;
    refuse("fuse", "block '", block.name, "' reduces over only some of the loops, such as '",
           steps[0].var->name, "': fuse spatial and reduction loops apart");
  });
  const VarRef fused =
      make_var(name.empty() ? join(loops, [](const VarRef& v) { return v->name; }, "_") : name);
  Substitution digits;
  Expr rest = fused;
  for (size_t d = loops.size(); d-- > 0;) {
    const Expr base = is_int(parts[d].extent, 0) ? index_constant(1) : parts[d].extent;
    digits[loops[d]] = d == 0 ? rest : rest % base;
    rest = rest / base;
  }
  const Expr total = arith::simplify(product(extents_of(parts)));
  replace(top, wrap({{fused, total, LoopKind::kSerial, attributes}}, substitute(body, digits)));
  return fused;
}

void Schedule::reorder(const Vars& loops) {
  if (loops.empty()) return;
  Stmts path;
  for (const VarRef& loop : loops) {
    if (std::ranges::count(loops, loop) > 1) refuse("reorder", describe(loop), " is listed twice");
    if (Stmts own = path_to(loop); own.size() > path.size()) path = std::move(own);
  }
  const auto is_listed = [&](const Stmt& s) { return s.as<For>() && has(loops, s.as<For>()->var); };
  if (std::cmp_less(std::ranges::count_if(path, is_listed), loops.size())) {
    refuse("reorder", describe(path.back().as<For>()->var),
           " is not inside all the others: list loops of one nest");
  }
  path.erase(path.begin(), std::ranges::find_if(path, is_listed));
  const Loops before = loops_on(path);
  Loops after = before;
  auto next = loops.begin();
  for (Loop& loop : after) {
    if (has(loops, loop.var)) loop = *std::ranges::find(before, *next++, &Loop::var);
  }
  if (vars_of(after) == vars_of(before)) return;
  if (const auto other = std::ranges::find_if(path, [](const Stmt& s) { return !s.as<For>(); });
      other != path.end()) {
    refuse("reorder", describe((other - 1)->as<For>()->var),
           " holds more than the next loop: reorder before anything is computed at it");
  }
  for (auto loop = after.begin(); loop != after.end(); ++loop) {
    if (!uses_any(loop->extent, {loop, after.end()})) continue;
    refuse("reorder", describe(loop->var), " must stay inside the loops on which its extent ",
           loop->extent, " depends");
  }
  if (func_) require_order_free(before, after);
  replace(path[0], wrap(after, path.back().as<For>()->body));
}

// Two iterations that touch one element agree in the separating loops (arith/dependence.h). So only
// the relative order of the other loops decides which of them runs first.
void Schedule::require_order_free(const Loops& before, const Loops& after) const {
  const Stmts path = path_to(before[0].var);
  arith::Facts facts = facts_at(path);
  if (contains<Return>(path.back()))
    refuse("reorder", describe(before[0].var), " may return: leave it where it is");
  for (const BufferRef& buffer : arith::outputs_of(path.back())) {
    const arith::Accesses accesses = arith::accesses_in(path.back(), buffer);
    const Vars separating = arith::separating_loops(accesses, vars_of(before), facts);
    const auto deciding = [&](Loops loops) {
      std::erase_if(loops, [&](const Loop& loop) {
        return has(separating, loop.var) || is_int(loop.extent, 1);
      });
      return vars_of(loops);
    };
    const Vars old_order = deciding(before);
    const bool sets_a_bound =
        std::ranges::any_of(before, [&](const Loop& loop) { return uses(loop.extent, buffer); });
    if (!sets_a_bound &&
        (old_order == deciding(after) || is_commutative_reduction(accesses, old_order)))
      continue;
    refuse("reorder", "what ", describe(before[0].var), " leaves in '", buffer->name,
           "' may depend on the order of the loops ", join(old_order),
           ": keep those in their order");
  }
}

void Schedule::require_independent(std::string_view step, const VarRef& loop) const {
  const Stmts path = path_to(loop);
  arith::Facts facts = facts_at(path);
  if (contains<Return>(path.back()))
    refuse(step, describe(loop), " may return: choose another loop");
  const BufferRef shared = arith::shared_between_iterations(path.back().as<For>(), facts);
  if (!shared) return;
  if (const BlockRef block = block_reducing(loop); block && has(buffers_written(block), shared)) {
    refuse(step, "block '", block->name, "' reduces over loop '", loop->name,
           "': rfactor that loop first, or choose a spatial one");
  }
  refuse(step, "the iterations of ", describe(loop), " may touch the same elements of '",
         shared->name, "': choose a loop whose iterations each have their own");
}

void Schedule::set_mode(const VarRef& loop, LoopKind mode) {
  const std::string_view step = mode == LoopKind::kVectorized ? "vectorize" : info(mode).name;
  if (func_ && (mode == LoopKind::kParallel || mode == LoopKind::kVectorized))
    require_independent(step, loop);
  const auto target = find_loop(loop);
  if (mode == LoopKind::kUnrolled &&
      as_int(target->extent).value_or(0) > kMaxUnrolledSize / target->body->size) {
    refuse(step, "the ", target->extent, " iterations of ", describe(loop),
           " are too many for the limit of ", kMaxUnrolledSize,
           " nodes: split it, and unroll the inner part");
  }
  replace(target, with(*target, [&](For& changed) {
            changed.mode = mode;
            set_attribute(changed.attributes, kThreadTag, nullptr);
          }));
}

void Schedule::bind(const VarRef& loop, const std::string& thread) {
  if (!is_thread_tag(thread)) {
    refuse("bind", "expected blockIdx.x, threadIdx.x, their y and z, or vthread for ",
           describe(loop), ", got '", thread, "'");
  }
  // A reduction loop may be bound to threadIdx, since the threads of one block can reduce together.
  const BlockRef reducing = thread.starts_with("threadIdx") ? block_reducing(loop) : nullptr;
  if (func_ && !reducing) require_independent("bind", loop);
  bool depends_on_order = false;
  if (reducing) {
    const Stmt others = replaced(find_loop(loop), reducing, sequence({}));
    for_each<Combine>(reducing, [&](const Combine& step) {
      depends_on_order |=
          algebra_of(*step.reducer) != Algebra::kCommutative ||
          std::ranges::any_of(step.buffers, [&](const BufferRef& b) { return uses(others, b); });
    });
  }
  // A cross-thread reduction would combine in another order, or finish too late for a reader in the
  // loop. So the loop is left unbound, and one thread runs all of its steps.
  if (depends_on_order) return;
  set_mode(loop, LoopKind::kThread);
  annotate(loop, std::string(kThreadTag), make<StringImm>(kHandle, thread));
}

VarRef Schedule::add_unit_loop(const Place& place) {
  const Stmt target = path_to(place).back();
  VarRef unit = make_var("u");
  replace(target, wrap({{unit, index_constant(1)}}, target));
  return unit;
}

void Schedule::annotate(const Place& place, const std::string& key, const NodeRef& value) {
  const auto edit = [&](auto& node) { set_attribute(node.attributes, key, value); };
  if (place == Place("root")) {
    func_ = with(*func_, edit);
    return;
  }
  const Stmt target = path_to(place).back();
  replace(target,
          target.as<For>() ? Stmt(with(*target.as<For>(), edit)) : with(*target.as<Block>(), edit));
}

void Schedule::specialize(const VarRef& loop, const Exprs& conditions) {
  const auto target = find_loop(loop);
  Stmt chain = target;
  for (auto it = conditions.rbegin(); it != conditions.rend(); ++it) {
    chain = if_then(*it, target, chain);
  }
  replace(target, chain);
}

void Schedule::shift_inwards(const VarRef& loop, const Expr& first, const Expr& end) {
  const auto target = find_loop(loop);
  const Expr& count = target->extent;
  const auto moved_back_by = [&](const Expr& distance) {
    const VarRef own = copy_var(loop, "");
    return make<For>(own, count, target->mode, substitute(target->body, {{loop, own - distance}}));
  };
  const Stmt partial =
      if_then(le(count, end), moved_back_by(first + count - end), moved_back_by(index_constant(0)));
  replace(target, if_then(le(first + count, end), target, partial));
}

}  // namespace tenloom::schedule
