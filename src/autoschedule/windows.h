#pragma once

#include <optional>

#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// If `operand` is more than a load, and overlapping windows of `nest` evaluate it again and again,
/// as a convolution does its padding, or if the windows leave gaps: a stage that evaluates it once
/// for each position. `nest` is changed to read that stage.
std::optional<schedule::Nest> compute_windows_once(schedule::Nest& nest, const ir::Expr& operand);

/// Likewise a stage for an operand of the rows, in which depth comes last.
schedule::Nest turn_rows_once(schedule::Nest& nest, const ir::Expr& operand);

}  // namespace tenloom::autoschedule
