// The derivatives of the scalar operators.
#pragma once

#include "ir/nodes.h"

namespace tenloom::te::graph {

/// What an operand receives, where `guard` holds.
struct Share {
  ir::Expr operand;
  ir::Expr gradient;
  ir::Expr guard = nullptr;  // Null for everywhere.
};

/// The shares of `gradient` for the operands of `e`, a float whose value `result` also gives.
/// Operands on which it is piecewise constant get none.
std::vector<Share> shares_of(const ir::Expr& e, const ir::Expr& result, const ir::Expr& gradient);

}  // namespace tenloom::te::graph
