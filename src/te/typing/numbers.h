// Integer expressions with the values that Python's integers would have, as far as 64 bits go.
//
// Arithmetic on axes and sizes keeps its 32-bit form, in which a subscript or an extent is exact
// anyway. It is stated again in 64 bits where it is used as a value.
#pragma once

#include "ir/nodes.h"

namespace tenloom::te::numbers {

/// The values that it chooses between, or else itself.
ir::Exprs choices(const ir::Expr& e);

/// In 64 bits, if it does any arithmetic.
ir::Expr unwrapped(const ir::Expr& e);

/// A choice between constants stays one, with nothing left to convert as the kernel runs.
ir::Expr cast(DType dtype, const ir::Expr& e);

ir::Expr binary(ir::BinaryOp op, ir::Expr a, ir::Expr b);

/// By value, whatever the signs and widths of the dtypes.
ir::Expr compare(ir::BinaryOp op, ir::Expr a, ir::Expr b);

}  // namespace tenloom::te::numbers
