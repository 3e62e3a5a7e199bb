// Loops apart from their bodies.
#pragma once

#include <vector>

#include "ir/traverse.h"

namespace tenloom::ir {

/// The nodes that unrolling one loop may make.
inline constexpr int64_t kMaxUnrolledSize = 2000000;

struct Loop {
  VarRef var;
  Expr extent;
  LoopKind mode = LoopKind::kSerial;
  Attributes attributes = {};

  static Loop of(const For& loop) { return {loop.var, loop.extent, loop.mode, loop.attributes}; }
};
using Loops = std::vector<Loop>;

/// `body` inside `loops`, of which the first is outermost.
Stmt wrap(const Loops& loops, Stmt body);

/// The loops from `top` on, and what they hold.
std::pair<Loops, Stmt> opened(Stmt top);

/// One that is bound to a thread such as "threadIdx.x".
Loop thread_loop(const std::string& tag, const Expr& extent);

Vars vars_of(const Loops& loops);
Exprs extents_of(const Loops& loops);
Exprs extents_of(const Axes& axes);
/// Their variables, as subscripts.
Exprs point_of(const Loops& loops);
Exprs point_of(const Axes& axes);
/// The loops with more than one iteration.
Loops nontrivial(Loops loops);
/// From the variables of the others to zero.
Substitution unit_loops_at_zero(const Loops& loops);
/// Whether `root` uses any of the loops' variables.
bool uses_any(const NodeRef& root, const Loops& loops);
/// Those whose variables it uses.
Loops loops_used(Loops loops, const NodeRef& root);

/// Gives the loops new variables, and adds the change to `renamed`.
Loops renewed(Loops loops, Substitution& renamed);

/// From the axes of a block to their bindings.
Substitution bindings_of(const Block& block);
/// The bindings of the axes that reduce, or of all the others.
Exprs bindings_that(const Block& block, bool reduce);
/// Those of `loops` that step through the block's reduction.
Loops reduction_loops_of(const Block& block, Loops loops);
/// The conjuncts of its predicate that use none of `steps`.
Exprs guards_outside(const Block& block, const Loops& steps);
/// The condition that the first iteration of `loops` is the first step of the block's reduction.
Expr starts_at(const Block& block, const Loops& loops);

}  // namespace tenloom::ir
