// The derivatives of the scalar operators.
#pragma once

#include "ir/nodes.h"

namespace tenloom::te::graph {

/// The cotangent that an operand receives, where `guard` holds.
struct OperandGradient {
  ir::Expr operand;
  ir::Expr gradient;
  ir::Expr guard = nullptr;  // Null for everywhere.
};

/// The chain rule for one operator: the cotangents of the operands of the float `e`, given its own
/// cotangent `gradient`. `result` has the value of `e`, and may be cheaper to evaluate. Operands in
/// which `e` is piecewise constant get none.
std::vector<OperandGradient> operand_gradients(const ir::Expr& e, const ir::Expr& result,
                                               const ir::Expr& gradient);

}  // namespace tenloom::te::graph
