// The primitives that take a reduction apart.
#include <algorithm>

#include "arith/dependence.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/printer.h"
#include "schedule/algebra.h"
#include "schedule/definition.h"
#include "schedule/guards.h"
#include "schedule/new_blocks.h"
#include "schedule/schedule.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

/// The loops on `path` from `top` on. Refuses `step` unless they hold the block's whole reduction,
/// and its spatial loops can be copied without its reduction loops.
Loops whole_reduction_loops(std::string_view step, const Stmts& path, const Stmt& top) {
  const Block& block = *path.back().as<Block>();
  const std::span inside(std::ranges::find(path, top), path.end() - 1);
  Loops loops = loops_on(inside);
  const Loops spatial = loops_other_than(loops, reduction_loops_of(block, loops));
  const auto has_extent_from_data = [](const Loop& loop) { return loop.extent->is_volatile; };
  if (!are_only_loops_and_scopes(inside) || !has_separable_init(block, loops) ||
      uses_any(block.init, loops) || std::ranges::any_of(spatial, has_extent_from_data)) {
    refuse(step, "loop '", loops.at(0).var->name, "' must hold the whole reduction of block '",
           block.name,
           "', in loops apart from its spatial ones: choose a loop at or outside its outermost "
           "reduction loop");
  }
  return loops;
}

/// Refuses `step` unless the init of all the block's points can be hoisted out of `top` without
/// breaking a dependence.
void require_movable_init(std::string_view step, const Stmts& path, const Stmt& top,
                          const Loops& loops) {
  const Block& block = *path.back().as<Block>();
  Vars spatial = vars_of(loops);
  std::erase_if(spatial, [&](const VarRef& loop) {
    return !reduction_loops_of(block, {{loop, nullptr}}).empty();
  });
  arith::Facts facts = facts_at({path.begin(), std::ranges::find(path, top) + 1});
  const Buffers outputs = arith::outputs_of(top);
  for (const BufferRef& buffer : buffers_written(top)) {
    if (!uses(block.init, buffer) ||
        has(arith::outputs_of(block.init), buffer) != has(buffers_written(block.init), buffer))
      continue;
    const arith::Accesses accesses = arith::accesses_in(top, buffer);
    const bool comes_first = accesses[0].is_in_init && accesses[0].is_inside(path.back()) &&
                             has(buffers_written(block.init), buffer);
    // Only the accesses inside a loop matter: those after it see all of its inits in either case.
    const auto separates = [&](const VarRef& loop) {
      arith::Accesses inside = accesses;
      std::erase_if(inside, [&](const arith::Access& a) { return !has(vars_of(a.loops), loop); });
      return !arith::separating_loops(inside, {loop}, facts).empty();
    };
    if (comes_first && has(outputs, buffer) && std::ranges::all_of(spatial, separates)) continue;
    refuse(step, "the init of block '", block.name, "' uses '", buffer->name,
           "', which is made or shared inside loop '", loops[0].var->name,
           "': choose an inner loop");
  }
}

}  // namespace

std::string Schedule::decompose_reduction(const std::string& block, const VarRef& at) {
  constexpr std::string_view kStep = "decompose_reduction";
  const Stmts path = path_to(block);
  const Block& whole = *path.back().as<Block>();
  const Stmt top = find_loop(at);
  if (!whole.init)
    refuse(kStep, "block '", block, "' has no init: choose a reduction that is not yet decomposed");
  if (!has(path, top))
    refuse(kStep, describe(at), " is not around block '", block, "': choose one of its own loops");
  const Loops loops = whole_reduction_loops(kStep, path, top);
  require_movable_init(kStep, path, top, loops);

  std::string name = unused_block_name(whole.name + "_init");
  const BlockRef update = with(whole, [&](Block& b) {
    b.name = unused_block_name(b.name + "_update");
    b.init = nullptr;
  });
  replace(top, sequence({init_nest(whole, loops, name), replaced(top, path.back(), update)}));
  renamed_[whole.name] = update->name;
  return name;
}

std::string Schedule::rfactor(const VarRef& loop, int64_t position) {
  constexpr std::string_view kStep = "rfactor";
  const BlockRef block = block_reducing(loop);
  if (!block) refuse(kStep, describe(loop), " is not a reduction loop: choose one that is");
  const auto* branch = block->body.as<If>();
  const auto* step = (branch && !branch->else_case ? branch->then_case : block->body).as<Combine>();
  if (!step || !block->init) {
    refuse(kStep, "block '", block->name,
           "' must be an init and one step of a reducer, such as C[i] = C[i] + x: rfactor before "
           "decompose_reduction");
  }
  const int64_t rank = std::ssize(step->indices);
  if (position < -rank - 1 || position > rank) {
    refuse(kStep, "expected a factor_axis from ", -rank - 1, " to ", rank, " for block '",
           block->name, "', got ", position);
  }
  if (position < 0) position += rank + 1;

  // The partial results are combined after the outermost loop in which nothing else needs them.
  const Stmts path = path_to(block->name);
  const auto can_combine_after = [&](const Stmt& s) {
    const Stmt rest = replaced(s, block, sequence({}));
    const Buffers written = buffers_written(rest);
    return s.as<For>() && are_only_loops_and_scopes({std::ranges::find(path, s), path.end() - 1}) &&
           !uses_any(extent(loop), loops_on({std::ranges::find(path, s), path.end()})) &&
           std::ranges::none_of(step->buffers,
                                [&](const BufferRef& buffer) { return uses(rest, buffer); }) &&
           std::ranges::none_of(written,
                                [&](const BufferRef& buffer) { return uses(block->init, buffer); });
  };
  const auto top = std::ranges::find_if(path, can_combine_after);
  const auto is_read_by_body = [&](const BufferRef& buffer) {
    return has(buffers_read(block->body), buffer);
  };
  if (top == path.end() || extent(loop)->is_volatile ||
      std::ranges::any_of(step->buffers, is_read_by_body)) {
    refuse(kStep, "the extent of ", describe(loop),
           " varies, or its unfinished results are read: choose another loop");
  }
  const Loops loops = whole_reduction_loops(kStep, path, *top);
  require_movable_init(kStep, path, *top, loops);
  const Loops steps = reduction_loops_of(*block, loops);
  // Factoring the outermost reduction loop, not counting unit loops, keeps the order of the steps.
  const auto outermost = std::ranges::find_if(
      steps, [&](const Loop& l) { return l.var == loop || !is_int(l.extent, 1); });
  const bool keeps_order = outermost->var == loop;
  if (algebra_of(*step->reducer) < (keeps_order ? Algebra::kAssociative : Algebra::kCommutative)) {
    refuse(kStep, "the result of block '", block->name,
           "' depends on the order of its steps, which factoring loop '", loop->name,
           "' would change: factor the outermost loop of an associative reducer, or break ties in "
           "the reducer");
  }

  // Build the block of partial results. Each reduction loop becomes an axis, which is spatial for
  // the factored loop. The guards on those loops go into the body, so that they stay with the
  // block.
  Substitution to_axes;
  Axes axes;
  Exprs bindings;
  for (size_t i = 0; i < block->axes.size(); ++i) {
    if (block->axes[i]->role == AxisKind::kReduce) continue;
    axes.push_back(block->axes[i]);
    bindings.push_back(block->bindings[i]);
    if (block->bindings[i].as<Var>()) to_axes[block->bindings[i]] = block->axes[i]->var;
  }
  BlockRef total = with(*block, [&](Block& b) {
    b.axes = axes;
    b.bindings = bindings;
  });
  for (const Loop& l : steps) {
    const AxisKind role = l.var == loop ? AxisKind::kSpatial : AxisKind::kReduce;
    axes.push_back(make<Axis>(make_var("v_" + l.var->name), index_constant(0),
                              substitute(l.extent, to_axes), role));
    bindings.emplace_back(l.var);
    to_axes[l.var] = axes.back()->var;
  }
  const Expr factor = downcast<ExprNode>(to_axes[loop]);
  for (size_t i = 0; i < block->axes.size(); ++i) {
    if (block->axes[i]->role == AxisKind::kReduce)
      to_axes[block->axes[i]->var] = substitute(block->bindings[i], to_axes);
  }
  Exprs guards = conjuncts(block->predicate);
  const Expr is_step = take_guards_using(guards, steps);

  const auto with_factor = [&](Exprs items, const Expr& item) {
    items.insert(items.begin() + position, item);
    return items;
  };
  const Buffers partials = transformed(step->buffers, [&](const BufferRef& b) {
    return make<Buffer>(b->name + "_rf", b->dtype,
                        with_factor(b->shape, arith::simplify(max(extent(loop), 0))), b->scope);
  });
  const Exprs indices = with_factor(step->indices, factor);
  const Exprs neutral = neutral_values(*step->reducer);
  Stmts starts;
  for (size_t i = 0; i < partials.size(); ++i)
    starts.push_back(store(partials[i], indices, neutral[i]));
  const bool is_simple = simple_operator(*step->reducer) && !branch;
  Stmt body = make<Combine>(
      partials, indices, step->reducer,
      is_simple ? Exprs{if_then_else(is_step, step->values[0], neutral[0])} : step->values);
  if (!is_simple) body = if_then(is_step, branch ? if_then(branch->condition, body) : body);
  // A condition on the spatial point alone may be what keeps the subscripts in bounds, so it also
  // guards the init and the final reduction.
  Exprs is_point = branch ? conjuncts(branch->condition) : Exprs{};
  std::erase_if(is_point,
                [&](const Expr& e) { return e->is_volatile || substitute(e, to_axes) != e; });
  const BlockRef part =
      make<Block>(unused_block_name(block->name + "_rf"), axes, bindings, all_of(guards),
                  if_then(all_of(is_point), sequence(starts)), substitute(body, to_axes));

  // Build the final reduction, in serial copies of the spatial loops and the factored loop.
  Loops outer = loops;
  std::erase_if(outer, [&](const Loop& l) { return l.var != loop && has(vars_of(steps), l.var); });
  for (Loop& l : outer) l = {l.var, l.extent};
  Substitution renamed;
  outer = renewed(outer, renamed);
  total = with(*total, [&](Block& b) {
    b.axes.push_back(
        make<Axis>(downcast<Var>(factor), index_constant(0), extent(loop), AxisKind::kReduce));
    b.bindings.emplace_back(loop);
    b.predicate = all_of(guards);
    b.body =
        make<Combine>(step->buffers, step->indices, step->reducer,
                      transformed(partials, [&](const BufferRef& p) { return load(p, indices); }));
    b.body = if_then(all_of(is_point), b.body);
  });
  replace({path.begin(), top + 1},
          sequence({replaced(*top, block, part), wrap(outer, substitute(total, renamed))}),
          partials);
  return part->name;
}

}  // namespace tenloom::schedule
