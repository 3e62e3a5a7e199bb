// Guards for loops that run more iterations than they have work for, as after an uneven split.
#pragma once

#include "ir/loops.h"
#include "ir/nodes.h"

namespace tenloom::schedule {

/// `s`, run only where `guard` holds. The guard is added to the predicates of blocks, so that a
/// perfect nest stays perfect. Where it fails, the variables in `out_of_range` have values that `s`
/// was not written for, so loads that use them in extents and predicates are guarded too.
ir::Stmt guarded(const ir::Stmt& s, const ir::Expr& guard, ir::Vars out_of_range);

/// Removes the guards that use any of `loops`, and returns their conjunction.
ir::Expr take_guards_using(ir::Exprs& guards, const ir::Loops& loops);

/// Whether the loop's extent is loop-invariant, so that its body may evaluate it again.
bool has_invariant_extent(const ir::For& loop);

}  // namespace tenloom::schedule
