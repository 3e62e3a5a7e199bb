// Builds pointwise blocks, new loops around a block, and separate init nests.
#include "schedule/new_blocks.h"

#include <algorithm>

#include "ir/build.h"

namespace tenloom::schedule {

using namespace ir;

arith::Box whole_box(const Exprs& shape) { return {Exprs(shape.size(), index_constant(0)), shape}; }

BlockRef pointwise_block(const std::string& name, const BufferRef& buffer,
                         FunctionRef<Expr(const Exprs&)> value) {
  Axes axes;
  Exprs indices;
  for (const Expr& extent : buffer->shape) {
    axes.push_back(make<Axis>(make_var(concat("v", axes.size())), index_constant(0), extent,
                              AxisKind::kSpatial));
    indices.emplace_back(axes.back()->var);
  }
  return make<Block>(name, axes, Exprs{}, bool_constant(true), nullptr,
                     store(buffer, indices, value(indices)));
}

Stmt with_new_loops(const Block& block, const arith::Box& box,
                    FunctionRef<Expr(const Exprs&)> condition, arith::Facts& facts,
                    bool keep_unit_loops) {
  const arith::Facts::Scope scope(facts);
  Loops loops;
  Exprs bindings;
  Exprs point;
  Exprs limits;
  Substitution values;
  for (const AxisRef& axis : block.axes) {
    const bool is_spatial = axis->role != AxisKind::kReduce;
    const Expr whole = substitute(axis->extent, values);
    const Expr extent = is_spatial ? box.extents[point.size()] : whole;
    Expr binding = is_spatial ? box.origin[point.size()] : index_constant(0);
    if (keep_unit_loops || !is_int(extent, 1)) {
      loops.push_back({make_var(concat("ax", loops.size())), extent});
      binding = binding + loops.back().var;
      if (is_spatial) facts.assume_range(loops.back().var, extent);
    }
    bindings.push_back(binding);
    values[axis->var] = binding;
    if (!is_spatial) continue;
    point.push_back(binding);
    limits.push_back(le(0, binding) & lt(binding, whole));
  }
  const Expr predicate = unproven(all_of(limits) & condition(point), facts);
  // An extent that loads from memory is guarded, so that it loads only at the block's valid points.
  for (auto loop = loops.begin(); loop != loops.end(); ++loop) {
    if (!loop->extent->is_volatile) continue;
    const auto is_in_range = [&](const NodeRef& item) {
      return item.as<Var>() && !item.as<Var>()->is_size && uses(loop->extent, item);
    };
    Exprs guards = conjuncts(predicate);
    std::erase_if(guards, [&](const Expr& guard) {
      const bool matters =
          std::ranges::any_of(free_items(guard), is_in_range) ||
          std::ranges::none_of(loops, [&](const Loop& l) { return uses(guard, l.var); });
      return !matters || uses_any(guard, {loop, loops.end()});
    });
    loop->extent = if_then_else(all_of(guards), loop->extent, 0);
  }
  return wrap(loops, with(block, [&](Block& b) {
                b.bindings = bindings;
                b.predicate = predicate;
              }));
}

bool has_separable_init(const Block& block, const Loops& loops) {
  const Loops steps = reduction_loops_of(block, loops);
  const auto uses_steps = [&](const Expr& e) { return uses_any(e, steps); };
  return block.init && is_int(starts_at(block, steps), 1) && !uses_any(block.init, steps) &&
         std::ranges::none_of(extents_of(loops_other_than(loops, steps)), uses_steps) &&
         std::ranges::none_of(spatial_bindings(block), uses_steps);
}

Stmt init_nest(const Block& block, const Loops& loops, const std::string& name) {
  const Loops steps = reduction_loops_of(block, loops);
  Substitution renamed;
  const Loops spatial = renewed(loops_other_than(loops, steps), renamed);
  Axes axes;
  Exprs bindings;
  for (size_t i = 0; i < block.axes.size(); ++i) {
    const Axis& axis = *block.axes[i];
    if (axis.role == AxisKind::kReduce) {
      renamed[axis.var] = index_constant(0);
      continue;
    }
    axes.push_back(
        make<Axis>(copy_var(axis.var), axis.min, substitute(axis.extent, renamed), axis.role));
    bindings.push_back(substitute(block.bindings[i], renamed));
    renamed[axis.var] = axes.back()->var;
  }
  const Exprs guards = guards_outside(block, steps);
  return wrap(spatial, make<Block>(name, axes, bindings, substitute(all_of(guards), renamed),
                                   nullptr, substitute(block.init, renamed)));
}

}  // namespace tenloom::schedule
