// A pass over an operand, which can show that quicker code gives the same result in this call.
#pragma once

#include <optional>

#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// A stage that finds out whether all that `reader` reads of the buffer is finite. With
/// `harmless`, which is kMin or kMax, the infinity that this operator would never choose counts as
/// finite.
schedule::Nest finiteness_of(const ir::BufferRef& buffer, const schedule::Nest& reader,
                             std::optional<ir::BinaryOp> harmless = {});
/// What such a stage has found.
ir::Expr is_passed(const schedule::Nest& check);

/// A minimum or a maximum that need not pass NaN on, which takes half the instructions.
struct WithoutNans {
  std::vector<schedule::Nest> checks;  // If all are passed, no term is NaN.
  schedule::Nest stage;
};

/// Nothing unless the stage is such a reduction, and uses its operands often enough to pay.
std::optional<WithoutNans> without_nans(const schedule::Nest& stage);

}  // namespace tenloom::autoschedule
