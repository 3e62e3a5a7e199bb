// The value of an expression at compile time.
#pragma once

#include "ir/function_ref.h"
#include "ir/nodes.h"

namespace tenloom::arith {

/// Evaluates `e`, with `input(x)` as the value of each free variable and each load x. The result is
/// a constant, unless `e` has an external call or an intrinsic on bits, such as reinterpret. Math
/// functions are the host's, so a kernel's may differ in the last place.
ir::Expr evaluate(const ir::Expr& e, ir::FunctionRef<ir::Expr(const ir::Expr&)> input);

}  // namespace tenloom::arith
