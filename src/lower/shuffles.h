// Turns gathers and strided stores into contiguous vector accesses and shuffles. A "run" is a range
// of consecutive elements.
#pragma once

#include <optional>

#include "ir/function_ref.h"
#include "ir/nodes.h"

namespace tenloom::lower {

/// A shuffle whose lane `i` is lane `pick(i)` of the concatenated vectors.
ir::Expr shuffled(const ir::Exprs& vectors, int lanes, ir::FunctionRef<int64_t(int)> pick);

/// One contiguous load and a shuffle, if the lanes read a short run in a fixed pattern, as `x[lane
/// // 2]` does. Otherwise null. The subscript must not read memory.
ir::Expr load_by_pattern(const ir::Load& read, const ir::VarRef& lane, int lanes);

/// A subscript that wraps, is clamped or is reflected is piecewise linear in the lane, and most
/// vectors lie within one piece. For `min(i + lane, n)` that piece is `i + lane`.
struct LinearPiece {
  ir::Expr line;
  ir::Expr holds;  // The condition that all lanes lie in this piece.
};
std::optional<LinearPiece> main_linear_piece(const ir::Expr& index, const ir::VarRef& lane,
                                             int lanes);

/// Merges consecutive stores with one short stride, which together fill a run, into one store.
///
///     A[0:8:2] = x; A[1:8:2] = y   ->   A[0:8] = shuffle(x, y, [0, 4, 1, 5, 2, 6, 3, 7])
ir::Stmt interleave_stores(const ir::Stmt& steps);

}  // namespace tenloom::lower
