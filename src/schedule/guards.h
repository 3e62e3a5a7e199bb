// Loops that run for more iterations than they have work for.
#pragma once

#include "ir/nodes.h"

namespace tenloom::schedule {

/// `s` where `guard` holds. The guard joins the predicates of blocks, so that a nest stays perfect.
/// Where it fails, the variables in `astray` have values that `s` was not written for.
ir::Stmt guarded(const ir::Stmt& s, const ir::Expr& guard, ir::Vars astray);

/// Whether the extent has the same value each time that the loop's body might evaluate it.
bool has_steady_extent(const ir::For& loop);

}  // namespace tenloom::schedule
