// Building loop nests, and finding the reduction loops of a block.
#include "ir/loops.h"

#include <algorithm>

#include "ir/attributes.h"
#include "ir/build.h"
#include "runtime/text.h"

namespace tenloom::ir {

Stmt wrap(const Loops& loops, Stmt body) {
  for (auto it = loops.rbegin(); it != loops.rend(); ++it) {
    body = make<For>(it->var, it->extent, it->mode, body, it->attributes);
  }
  return body;
}

std::pair<Loops, Stmt> opened(Stmt top) {
  Loops loops;
  for (; top.as<For>(); top = top.as<For>()->body) loops.push_back(Loop::of(*top.as<For>()));
  return {loops, top};
}

Loop thread_loop(const std::string& tag, const Expr& extent) {
  Loop loop{make_var(concat(tag.starts_with('b') ? "block_" : "thread_", tag.back())), extent,
            LoopKind::kThread};
  set_attribute(loop.attributes, kThreadTag, make<StringImm>(kHandle, tag));
  return loop;
}

Vars vars_of(const Loops& loops) {
  return transformed(loops, [](const Loop& loop) { return loop.var; });
}

Exprs extents_of(const Loops& loops) {
  return transformed(loops, [](const Loop& loop) { return loop.extent; });
}

Exprs extents_of(const Axes& axes) {
  return transformed(axes, [](const AxisRef& axis) { return axis->extent; });
}

Exprs point_of(const Loops& loops) {
  return transformed(loops, [](const Loop& loop) -> Expr { return loop.var; });
}

Exprs point_of(const Axes& axes) {
  return transformed(axes, [](const AxisRef& axis) -> Expr { return axis->var; });
}

Loops nontrivial(Loops loops) {
  std::erase_if(loops, [](const Loop& loop) { return is_int(loop.extent, 1); });
  return loops;
}

Substitution unit_loops_at_zero(const Loops& loops) {
  Substitution zeros;
  for (const Loop& loop : loops) {
    if (is_int(loop.extent, 1)) zeros[loop.var] = index_constant(0);
  }
  return zeros;
}

bool uses_any(const NodeRef& root, const Loops& loops) {
  bool found = false;
  for_each<Var>(root, [&](const Var& var) {
    found = found || std::ranges::any_of(loops, [&](const Loop& l) { return l.var.get() == &var; });
  });
  return found;
}

Loops loops_used(Loops loops, const NodeRef& root) {
  std::erase_if(loops, [&](const Loop& loop) { return !uses(root, loop.var); });
  return loops;
}

Loops loops_other_than(Loops loops, const Loops& excluded) {
  const Vars vars = vars_of(excluded);
  std::erase_if(loops, [&](const Loop& loop) { return has(vars, loop.var); });
  return loops;
}

Loops renewed(Loops loops, Substitution& renamed) {
  for (Loop& loop : loops) {
    loop.extent = substitute(loop.extent, renamed);
    const VarRef fresh = copy_var(loop.var);
    renamed[loop.var] = fresh;
    loop.var = fresh;
  }
  return loops;
}

Substitution bindings_of(const Block& block) {
  Substitution bindings;
  for (size_t i = 0; i < block.axes.size(); ++i) bindings[block.axes[i]->var] = block.bindings[i];
  return bindings;
}

namespace {

Exprs bindings_where(const Block& block, FunctionRef<bool(AxisKind)> is_wanted) {
  Exprs bindings;
  for (size_t i = 0; i < block.axes.size(); ++i) {
    if (is_wanted(block.axes[i]->role)) bindings.push_back(block.bindings[i]);
  }
  return bindings;
}

}  // namespace

Exprs reduction_bindings(const Block& block) {
  return bindings_where(block, [](AxisKind role) { return role == AxisKind::kReduce; });
}

Exprs spatial_bindings(const Block& block) {
  return bindings_where(block, [](AxisKind role) { return role != AxisKind::kReduce; });
}

namespace {

/// If a reduction's extent depends on the spatial point, splitting it into a number of parts gives
/// the binding `outer * stride(point) + inner`, and fusing it gives `fused // stride(point)` and
/// `fused % stride(point)`. This drops such strides, so that the spatial loops in them are not
/// mistaken for reduction loops.
Expr without_varying_strides(const Expr& step, const Block& block) {
  if (step.as<Var>()) return step;
  const Exprs point = spatial_bindings(block);
  const auto uses_spatial_loop = [&](const Expr& e) {
    bool found = false;
    for_each<Var>(e, [&](const Var& var) {
      found |= !var.is_size && std::ranges::any_of(point, [&](auto& x) { return uses(x, &var); });
    });
    return found;
  };
  return rewrite<Binary>(step, [&](const Binary& e) {
    const bool scales =
        e.op == BinaryOp::kMul || e.op == BinaryOp::kFloorDiv || e.op == BinaryOp::kFloorMod;
    const bool is_stride =
        scales && !is_constant(e.a) && !uses_spatial_loop(e.a) && uses_spatial_loop(e.b);
    return is_stride ? e.a : nullptr;
  });
}

}  // namespace

Loops reduction_loops_of(const Block& block, Loops loops) {
  const Exprs steps = transformed(reduction_bindings(block), [&](const Expr& step) {
    return without_varying_strides(step, block);
  });
  std::erase_if(loops, [&](const Loop& loop) {
    return std::ranges::none_of(steps, [&](const Expr& step) { return uses(step, loop.var); });
  });
  return loops;
}

Exprs guards_outside(const Block& block, const Loops& steps) {
  Exprs guards = conjuncts(block.predicate);
  std::erase_if(guards, [&](const Expr& guard) { return uses_any(guard, steps); });
  return guards;
}

Expr starts_at(const Block& block, const Loops& loops) {
  Substitution start;
  for (const Loop& loop : loops) start[loop.var] = index_constant(0);
  // The builders do not fold `0 * x` if x reads memory, nor `0 // x` if x may be zero, as the
  // extent of a fused loop may. So that is done here.
  const auto folded = [](const Binary& e) {
    const bool divides = e.op == BinaryOp::kFloorDiv || e.op == BinaryOp::kFloorMod;
    const bool is_zero =
        e.op == BinaryOp::kMul ? is_int(e.a, 0) || is_int(e.b, 0) : divides && is_int(e.a, 0);
    return is_zero ? constant(e.dtype, 0) : nullptr;
  };
  return all_of(transformed(reduction_bindings(block), [&](const Expr& step) {
    return eq(rewrite<Binary>(substitute(step, start), folded), 0);
  }));
}

}  // namespace tenloom::ir
