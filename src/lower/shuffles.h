// Vector accesses that are not dense, as dense ones and shuffles.
#pragma once

#include "ir/nodes.h"

namespace tenloom::lower {

/// For all lanes at once, if they read the elements of one short run in a fixed pattern, as
/// `x[lane // 2]` does. Otherwise null. The subscript depends on no data.
ir::Expr load_by_pattern(const ir::Load& read, const ir::VarRef& lane, int lanes);

/// Neighbouring stores with one short stride, which together fill a run, become one store.
ir::Stmt interleave_stores(const ir::Stmt& steps);

}  // namespace tenloom::lower
