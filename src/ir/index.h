// Decides which of a user's integer expressions get the exact index type, and which stay data that
// wraps on overflow.
#pragma once

#include "ir/nodes.h"

namespace tenloom::ir {

// These functions recurse over trees. An expression above this size comes from heavy sharing, would
// take too long to convert, and so stays data.
inline constexpr uint32_t kMaxExactSize = 20000;

/// An index variable as the user sees it: data of its declared dtype.
Expr as_data(const VarRef& var);

/// An integer expression as a subscript or an extent. It is exact if it is built from index
/// variables and constants alone; anything else is data, computed in its own dtype and widened.
Expr as_index(const Expr& e);

/// A condition as the guard of a subscript: its comparisons of such expressions become exact.
Expr as_guard(const Expr& condition);

/// These redo the conversions after a user's variables have been replaced by indices. The first
/// handles a subscript or a choice between loads, and the second an If or a Block. Both return null
/// for anything else.
Expr exact_again(const Expr& e);
Stmt with_exact_guard(const Stmt& s);

}  // namespace tenloom::ir
