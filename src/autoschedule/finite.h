// Run-time checks that an operand is finite, which let faster code give the same result.
//
//     for k: C = min(C, A[k] + B[k])   ->   if finite(A) and finite(B): min by a plain comparison
//                                           else: min that propagates NaN
#pragma once

#include <optional>

#include "schedule/nest.h"

namespace tenloom::autoschedule {

/// The load of floats that `factor` is, perhaps widened, so that it is finite if the buffer is.
/// Otherwise null.
const ir::Load* checkable_load(const ir::Expr& factor);

/// A stage that checks whether all that `reader` reads of the buffer is finite. If `harmless` is
/// kMin or kMax, the infinity which that operator never chooses counts as finite.
schedule::Nest finiteness_check(const ir::BufferRef& buffer, const schedule::Nest& reader,
                                std::optional<ir::BinaryOp> harmless = {});
/// The condition that a stage from `finiteness_check` found only finite values.
ir::Expr check_passes(const schedule::Nest& check);

/// A minimum or a maximum that does not propagate NaN, and so takes half the instructions.
struct WithoutNans {
  std::vector<schedule::Nest> checks;  // If all of them pass, no term is NaN.
  schedule::Nest stage;
};

/// Nothing unless the stage is a float minimum or maximum, and reuses its operands enough to pay
/// for the checks.
std::optional<WithoutNans> without_nans(const schedule::Nest& stage);

}  // namespace tenloom::autoschedule
