// Vector accesses that are not dense, by way of dense ones.
#pragma once

#include <optional>

#include "ir/function_ref.h"
#include "ir/nodes.h"

namespace tenloom::lower {

/// Lane `i` is lane `pick(i)` of the vectors laid end to end.
ir::Expr shuffled(const ir::Exprs& vectors, int lanes, ir::FunctionRef<int64_t(int)> pick);

/// For all lanes at once, if they read the elements of one short run in a fixed pattern, as
/// `x[lane // 2]` does. Otherwise null. The subscript depends on no data.
ir::Expr load_by_pattern(const ir::Load& read, const ir::VarRef& lane, int lanes);

/// A subscript that wraps, is clamped or is reflected is a line for most vectors.
struct Piece {
  ir::Expr line;
  ir::Expr holds;  // Whether all lanes are on it.
};
std::optional<Piece> usual_piece(const ir::Expr& index, const ir::VarRef& lane, int lanes);

/// Neighbouring stores with one short stride, which together fill a run, become one store.
ir::Stmt interleave_stores(const ir::Stmt& steps);

}  // namespace tenloom::lower
