#pragma once

#include "ir/nodes.h"

namespace tenloom::ir {

/// Each load and each load of a word once, without those in subscripts, in the sides of choices and
/// in the scopes of names.
Exprs unconditional_loads(const NodeRef& node);

/// That each subscript is within its extent.
Expr is_in_bounds(const Load& read);

}  // namespace tenloom::ir
