// Sizes to plan for.
#pragma once

#include "ir/nodes.h"

namespace tenloom::arith {

/// An extent's value, with its hint or a typical number for each size that is not yet known.
int64_t estimate(const ir::Expr& extent);
/// The product of their estimates.
double volume(const ir::Exprs& extents);

}  // namespace tenloom::arith
