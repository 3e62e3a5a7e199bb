// Rough estimates of the cycles that code takes, and the limits that planning and lowering share.
#pragma once

#include <cstdint>

#include <optional>

#include "ir/nodes.h"

namespace tenloom::ir {

/// A vector load with up to this stride becomes a contiguous load and a shuffle.
inline constexpr int64_t kMaxShuffledStride = 4;

/// The side of the largest tile that is transposed by shuffles.
inline constexpr int kMaxTransposed = 16;
/// The value assumed for a size with no hint, when a choice must be made before the size is known.
inline constexpr int64_t kTypicalSize = 768;
/// A size that varies is planned as at least one vector of the widest kind, whatever its hint.
inline constexpr int64_t kLeastPlannedSize = 16;

/// Roughly the cycles that the operations in `root` take, once each. Scalar operations count as if
/// vectorized to `lanes`. Index arithmetic is free.
int64_t operation_cycles(const NodeRef& root, int lanes = 1);

/// Roughly the cycles of one iteration of a lowered loop, in terms of what is in scope outside it.
/// The runtime decides by this how many threads the loop is worth.
Expr iteration_cycles(const For& loop);

/// If `e` is a `pow` whose exponent is a small nonzero multiple of 1/2, returns that exponent. Such
/// a power needs only a few multiplications and a square root.
std::optional<double> small_exponent(const Call& e);

}  // namespace tenloom::ir
