// Indices are not data: which of a user's integer expressions are exact.
#pragma once

#include "ir/nodes.h"

namespace tenloom::ir {

// These functions see trees, so a larger expression, which is all sharing, stays data.
inline constexpr uint32_t kMaxExactSize = 20000;

/// An index variable as the user sees it: data of its declared dtype.
Expr as_data(const VarRef& var);

/// An integer expression as a subscript or an extent. It is exact if it is built from index
/// variables and constants alone; anything else is data, computed in its own dtype and widened.
Expr as_index(const Expr& e);

/// A condition that guards a subscript: its comparisons of such expressions become exact.
Expr as_guard(const Expr& condition);

/// For after variables of the user's have become indices: `e` made exact if it is a subscript or a
/// choice between loads, and `s` if it has a guard. Otherwise null.
Expr exact_again(const Expr& e);
Stmt with_exact_guard(const Stmt& s);

}  // namespace tenloom::ir
