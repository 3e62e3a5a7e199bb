// Loop headers apart from their bodies, and how a block's axes relate to the loops around it.
#pragma once

#include <vector>

#include "ir/traverse.h"

namespace tenloom::ir {

/// The most IR nodes that unrolling one loop may produce.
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

/// The inverse of wrap: the perfectly nested loops that start at `top`, and their body.
std::pair<Loops, Stmt> opened(Stmt top);

/// A new loop that is bound to a thread axis such as "threadIdx.x".
Loop thread_loop(const std::string& tag, const Expr& extent);

Vars vars_of(const Loops& loops);
Exprs extents_of(const Loops& loops);
Exprs extents_of(const Axes& axes);
/// The variables of the loops or axes, as subscripts.
Exprs point_of(const Loops& loops);
Exprs point_of(const Axes& axes);
/// The loops with more than one iteration.
Loops nontrivial(Loops loops);
/// Maps the variable of each loop of extent 1 to zero.
Substitution unit_loops_at_zero(const Loops& loops);
/// Whether `root` uses any of the loops' variables.
bool uses_any(const NodeRef& root, const Loops& loops);
/// Those of `loops` whose variables `root` uses.
Loops loops_used(Loops loops, const NodeRef& root);
/// Those of `loops` that are not among `excluded`.
Loops loops_other_than(Loops loops, const Loops& excluded);

/// Gives the loops new variables, and adds the change to `renamed`.
Loops renewed(Loops loops, Substitution& renamed);

/// Maps the variable of each of the block's axes to its binding.
Substitution bindings_of(const Block& block);
Exprs reduction_bindings(const Block& block);
/// The bindings of all axes but those of reduction.
Exprs spatial_bindings(const Block& block);
/// The reduction loops among `loops`: those that the bindings of the block's reduction axes use.
Loops reduction_loops_of(const Block& block, Loops loops);
/// The conjuncts of the block's predicate that use none of the loops `steps`.
Exprs guards_outside(const Block& block, const Loops& steps);
/// The condition that the first iteration of `loops` is the first step of the block's reduction.
Expr starts_at(const Block& block, const Loops& loops);

}  // namespace tenloom::ir
