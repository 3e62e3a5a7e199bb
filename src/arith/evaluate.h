// The value of an expression at compile time.
#pragma once

#include "ir/function_ref.h"
#include "ir/nodes.h"

namespace tenloom::arith {

/// `e` with `input(x)` for each free variable and each element that it reads. That is a constant,
/// unless it calls out or works on bits. Math functions are the host's, so a kernel's may differ in
/// the last place.
ir::Expr evaluate(const ir::Expr& e, ir::FunctionRef<ir::Expr(const ir::Expr&)> input);

}  // namespace tenloom::arith
