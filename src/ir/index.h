// Indices are not data: which of a user's integer expressions are exact.
#pragma once

#include "ir/nodes.h"

namespace tenloom::ir {

/// An index variable as the user sees it: data of its declared dtype.
Expr as_data(const VarRef& index_var);

/// An integer expression as a subscript or an extent. It is exact if it is built from index
/// variables and constants alone; anything else is data, computed in its own dtype and widened.
Expr as_index(const Expr& e);

/// A condition that guards a subscript: its comparisons of such expressions become exact.
Expr as_guard(const Expr& condition);

}  // namespace tenloom::ir
