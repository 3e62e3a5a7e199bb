#pragma once

#include <cstdint>

#include <optional>

#include "ir/nodes.h"

namespace tenloom::ir {

/// A vector with up to this stride is read as one run, and shuffled.
inline constexpr int64_t kMaxShuffledStride = 4;

/// The side of the largest tile that is transposed by shuffles.
inline constexpr int kMaxTransposed = 16;
/// What a size with no hint is taken to be, for a choice that must be made before it is known.
inline constexpr int64_t kTypicalSize = 768;
/// A size that varies is planned as at least one vector of the widest kind, whatever its hint.
inline constexpr int64_t kLeastPlannedSize = 16;

/// Roughly the cycles that the operations in `root` take once each, on vectors of `lanes` for those
/// that are not vectors yet. Indices count for nothing.
int64_t operation_cycles(const NodeRef& root, int lanes = 1);

/// Roughly the cycles of one iteration of a lowered loop, in terms of what is in scope outside it.
/// The runtime decides by this how many threads the loop is worth.
Expr iteration_cycles(const For& loop);

/// The exponent of a power that a few products and a root give: a small multiple of a half.
std::optional<double> small_exponent(const Call& e);

}  // namespace tenloom::ir
