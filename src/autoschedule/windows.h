// Stages that compute an operand of a contraction beforehand, once for each element.
//
//     for i, k: C[i] += f(X[i + k]) * W[k]   ->   for p: T[p] = f(X[p])
//                                                 for i, k: C[i] += T[i + k] * W[k]
#pragma once

#include <optional>

#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// A stage that evaluates `operand` once for each position, which `nest` is changed to read.
/// Nothing unless the operand is more than a load and overlapping windows evaluate it repeatedly,
/// as a convolution does its padding, or unless strided windows leave gaps in it.
std::optional<schedule::Nest> compute_windows_once(schedule::Nest& nest, const ir::Expr& operand);

/// A stage that copies a transposed row operand so that depth is its last axis. `nest` is changed
/// to read the copy.
schedule::Nest transpose_rows_once(schedule::Nest& nest, const ir::Expr& operand);

}  // namespace tenloom::autoschedule
