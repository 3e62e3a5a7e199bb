// Integer expressions with the values that Python's integers would have, as far as 64 bits go.
//
// Arithmetic on axes and sizes keeps its 32-bit form, in which a subscript or an extent is exact
// anyway. It is stated again in 64 bits where it is used as a value.
#pragma once

#include "ir/nodes.h"

namespace tenloom::te::numbers {

/// The leaves of a tree of selects, or else `e` itself.
ir::Exprs choices(const ir::Expr& e);

/// `e` with its arithmetic redone in 64 bits, so that it does not wrap at 32. A constant or a
/// variable stays as it is.
ir::Expr unwrapped(const ir::Expr& e);

/// Casts the unwrapped `e`. A select between constants stays one, so that nothing is converted at
/// run time.
ir::Expr cast(DType dtype, const ir::Expr& e);

ir::Expr binary(ir::BinaryOp op, ir::Expr a, ir::Expr b);

/// Compares by mathematical value, whatever the signs and widths of the dtypes.
ir::Expr compare(ir::BinaryOp op, ir::Expr a, ir::Expr b);

}  // namespace tenloom::te::numbers
