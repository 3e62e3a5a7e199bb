// Converting between blocks and nests.
#include "schedule/nest.h"

#include "ir/build.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::schedule {

using namespace ir;

Nest Nest::open(Loops loops, const Block& block) {
  const Substitution bindings = bindings_of(block);
  Vars reduction = vars_of(reduction_loops_of(block, loops));
  return {block.name,
          std::move(loops),
          std::move(reduction),
          conjuncts(block.predicate),
          substitute(block.init, bindings),
          substitute(block.body, bindings)};
}

std::optional<Nest> Nest::of_stage(const Stmt& stage) {
  Loops loops;
  Stmt inner = stage;
  while (const auto* loop = inner.as<For>()) {
    if (loop->mode != LoopKind::kSerial) return std::nullopt;
    loops.push_back({loop->var, loop->extent});
    inner = loop->body;
  }
  const auto* block = inner.as<Block>();
  if (!block || !is_int(block->predicate, 1) || contains<Block>(block->body)) return std::nullopt;
  Exprs bindings = block->bindings;
  std::erase_if(bindings, [](const Expr& binding) { return is_int(binding, 0); });
  const Vars vars = vars_of(loops);
  const auto is_loop = [](const Expr& a, const Expr& b) { return a == b; };
  if (!std::is_permutation(vars.begin(), vars.end(), bindings.begin(), bindings.end(), is_loop))
    return std::nullopt;
  return open(std::move(loops), *block);
}

BlockRef Nest::close() const {
  Axes axes;
  Exprs bindings;
  Substitution to_axes;
  const std::vector<NodeRef> used = free_items(sequence({init, body}));
  for (const Loop& loop : loops) {
    if (!reduces(loop.var) && !has(used, loop.var)) continue;
    const VarRef axis = make<Var>(kIndex, "v_" + loop.var->name, loop.var->declared, false);
    axes.push_back(make<Axis>(axis, index_constant(0), substitute(loop.extent, to_axes),
                              reduces(loop.var) ? AxisKind::kReduce : AxisKind::kSpatial));
    bindings.emplace_back(loop.var);
    to_axes[loop.var] = axis;
  }
  return make<Block>(name, axes, bindings, all_of(guards), substitute(init, to_axes),
                     substitute(body, to_axes));
}

Stmt Nest::to_stmt(size_t first) const {
  return wrap({loops.begin() + static_cast<ptrdiff_t>(first), loops.end()}, close());
}

bool Nest::reduces(const VarRef& loop) const { return has(reduction, loop); }

Loops Nest::spatial_loops() const {
  Loops result = loops;
  std::erase_if(result, [this](const Loop& loop) { return reduces(loop.var); });
  return result;
}

Loops Nest::reduction_loops() const {
  Loops result = loops;
  std::erase_if(result, [this](const Loop& loop) { return !reduces(loop.var); });
  return result;
}

size_t Nest::position(const VarRef& loop) const {
  const auto found = std::ranges::find(loops, loop, &Loop::var);
  if (found == loops.end()) {
    fail(ErrorKind::kSchedule, "loop '", loop->name, "' does not enclose block '", name, "'");
  }
  return found - loops.begin();
}

bool Nest::is_rectangular() const {
  return std::ranges::none_of(loops, [this](const Loop& loop) {
    return loop.extent->is_volatile || bounds_another_loop(loop.var);
  });
}

bool Nest::bounds_another_loop(const VarRef& loop) const {
  return std::ranges::any_of(loops, [&](const Loop& other) { return uses(other.extent, loop); });
}

arith::Facts Nest::facts() const {
  arith::Facts known;
  known.assume_ranges(loops);
  return known;
}

void Nest::renew_loops(size_t first) {
  Substitution renamed;
  for (size_t i = first; i < loops.size(); ++i) {
    const VarRef fresh = copy_var(loops[i].var);
    std::ranges::replace(reduction, loops[i].var, fresh);
    renamed[loops[i].var] = fresh;
    loops[i] = {fresh, substitute(loops[i].extent, renamed), loops[i].mode};
  }
  for (Expr& guard : guards) guard = substitute(guard, renamed);
  init = substitute(init, renamed);
  body = substitute(body, renamed);
}

}  // namespace tenloom::schedule
