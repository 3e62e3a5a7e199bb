// Estimates of symbolic extents, for making plans before the sizes are known.
#pragma once

#include "ir/nodes.h"

namespace tenloom::arith {

/// An extent's value, with its hint or a typical number for each size that is not yet known.
int64_t estimate(const ir::Expr& extent);
/// The product of the estimates of `extents`.
double volume(const ir::Exprs& extents);

}  // namespace tenloom::arith
