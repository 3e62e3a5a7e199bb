#include "autoschedule/steps.h"

#include <bit>

#include "arith/simplify.h"
#include "autoschedule/panels.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/dots.h"
#include "ir/loads.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

using schedule::Nest;

namespace {

/// Fuses the first pair of loops that can be fused, and says whether there was one.
bool merge_pair(schedule::Schedule& s, const Nest& nest, Stmt& code) {
  const auto* step = nest.body.as<Combine>();
  const bool any_order = step && merger_of(step->reducer);
  const Loops loops = nontrivial(nest.loops);
  for (size_t i = 0; i < loops.size(); ++i) {
    for (size_t j = 0; j < loops.size(); ++j) {
      const Loop& outer = loops[i];
      const Loop& inner = loops[j];
      const bool reduces = nest.reduces(outer.var);
      if (i == j || reduces != nest.reduces(inner.var) || (j != i + 1 && !(reduces && any_order)) ||
          !fuses_without_division(code, outer, inner)) {
        continue;
      }
      Vars order = vars_except(nest.loops, {outer.var});
      order.insert(std::ranges::find(order, inner.var), outer.var);
      if (reduces && !any_order && order != vars_of(nest.loops)) continue;
      s.reorder(order);
      const VarRef fused = s.fuse({outer.var, inner.var});
      code = substitute(code, {{outer.var, index_constant(0)}, {inner.var, fused}});
      return true;
    }
  }
  return false;
}

/// The two innermost loops of a block that works on a square tile.
struct Square {
  VarRef outer;
  VarRef inner;
};

Square square_of(const Nest& nest) {
  const Vars loops = nest.innermost_loops(2);
  return {loops[0], loops[1]};
}

/// `if_then_else(c, f(x[i]), e)` as a choice that evaluates both sides, with the condition moved to
/// those loads that need it.
Expr with_guarded_loads(const Expr& value, const Nest& nest) {
  const Call* choice = as_call(value, Intrinsic::kIfThenElse);
  if (!choice || choice->args[0]->is_volatile || !is_constant(choice->args[2]) ||
      contains<Let>(value) || has_runtime_check(value))
    return value;
  arith::Facts facts = nest.facts();
  bool is_plain = true;
  for_each<Call>(choice->args[1],
                 [&](const Call& c) { is_plain &= c.op != Intrinsic::kIfThenElse; });
  const Expr taken = rewrite<Load>(choice->args[1], [&](const Load& read) -> Expr {
    const Expr is_inside = is_in_bounds(read);
    is_plain &= !is_inside->is_volatile;
    return arith::can_prove(is_inside, facts)
               ? nullptr
               : if_then_else(schedule::unproven(is_inside, facts), Expr(&read), 0);
  });
  return is_plain ? select(choice->args[0], taken, choice->args[2]) : value;
}

}  // namespace

void merge_loops(schedule::Schedule& s, const std::string& block, Stmt also) {
  const Nest first = s.nest(block);
  const Substitution unit_loops = unit_loops_at_zero(first.loops);
  Stmt code = substitute(sequence({first.init, first.body, std::move(also)}), unit_loops);
  while (merge_pair(s, s.nest(block), code)) {
  }
}

Nest with_merged_loops(const Nest& stage) {
  schedule::Schedule s(stage.to_stmt());
  merge_loops(s, stage.name);
  return s.nest(stage.name);
}

Nest as_contraction(Nest stage) {
  if (!stage.body.as<Combine>() || !stage.is_rectangular() || !stage.guards.empty()) return stage;
  if (std::ranges::any_of(buffers_read(stage.body),
                          [](const BufferRef& b) { return b->scope == kPanels; }))
    return stage;
  stage.body = with(*stage.body.as<Combine>(), [&](Combine& step) {
    step.values[0] = with_guarded_loads(step.values[0], stage);
  });
  for (const Loop& loop : stage.spatial_loops()) {
    const int64_t size = divisor_of(loop, stage.body);
    if (size == 1 || !arith::can_prove(eq(loop.extent % size, 0))) continue;
    split_off(stage, stage.position(loop.var), size);
    arith::Facts facts = stage.facts();
    for (Stmt* code : {&stage.init, &stage.body}) *code = arith::simplify(*code, facts);
  }
  return stage;
}

void parallelize(schedule::Schedule& s, const Vars& loops) {
  for (const VarRef& loop : loops) s.set_mode(loop, LoopKind::kParallel);
}

Stmt on_one_thread(const Stmt& code) {
  return rewrite<For>(code, [](const For& loop) {
    return loop.mode == LoopKind::kParallel ? with(loop, [](For& f) { f.mode = LoopKind::kSerial; })
                                            : nullptr;
  });
}

void transpose_loads(schedule::Schedule& s, const std::string& block) {
  const Nest nest = s.nest(block);
  const auto [row, lane] = square_of(nest);
  for (const Expr& read : unconditional_loads(nest.body)) {
    const Access access = reads_in(read, nest)[0];
    if (!access.has_stride(row, 1) || access.is_dense_along(lane) ||
        has(buffers_written(nest.body), buffers_read(read)[0]))
      continue;
    const std::string transposer = s.stage(block, read, row, "local");
    const Square tile = square_of(s.nest(transposer));
    const Expr element = s.nest(transposer).body.as<Store>()->value;
    const std::string loader = s.stage(transposer, element, tile.outer, "local", tile.outer);
    const Square source = square_of(s.nest(loader));
    // Partial tiles are filled with zeros, since stale memory could hold subnormal numbers, which
    // are slow to compute with.
    for (const VarRef& loop : {source.inner, source.outer})
      s.pad(loader, loop, schedule::Padding::kZeroLoads);
    s.set_mode(source.inner, LoopKind::kVectorized);
    for (const VarRef& loop : {tile.inner, tile.outer})
      s.pad(transposer, loop, schedule::Padding::kZeroLoads);
    s.set_mode(tile.outer, LoopKind::kUnrolled);
    s.set_mode(tile.inner, LoopKind::kVectorized);
  }
}

Cut cut_reduction(const Loops& loops, int64_t steps) {
  const Exprs extents = extents_of(loops);
  for (size_t i = loops.size(); i-- > 0;) {
    const auto position = static_cast<ptrdiff_t>(i);
    const Expr inside = arith::simplify(product({extents.begin() + position + 1, extents.end()}));
    if (arith::can_prove(le(inside * extents[i], steps))) continue;
    // The loops outside a cut must be known not to be empty.
    if (!std::all_of(extents.begin(), extents.begin() + position, is_constant)) continue;
    if (i > 0 && !is_constant(extents[i])) continue;
    const Expr most = max(steps / max(inside, 1), 1);
    // Constant extents are cut into nearly equal pieces, which costs nothing at run time.
    const bool is_static = is_constant(extents[i]) && is_constant(most);
    return {loops[i].var,
            arith::simplify(is_static ? ceil_div(extents[i], ceil_div(extents[i], most)) : most)};
  }
  return {};
}

int lanes_for(const Expr& extent, int most) {
  const int64_t count = std::max<int64_t>(as_int(extent).value_or(most), 1);
  return count >= most ? most : static_cast<int>(std::bit_ceil(static_cast<uint64_t>(count)));
}

Vars vars_except(const Loops& loops, const Vars& omitted) {
  Vars vars = vars_of(loops);
  std::erase_if(vars, [&](const VarRef& var) { return has(omitted, var); });
  return vars;
}

}  // namespace tenloom::autoschedule
