// A mask that is linear in the axes bounds the loops of a tile of rows, as in causal attention. A
// mask with two ends, such as a sliding window, bounds them on both sides. With `last` as the
// tile's last row:
//
//     for j in n: S[i, j] = if j <= i: s else -inf        for j in last + 2: S[i, j] = ...
//     for j in n: M[i] = max(M[i], S[i, j])          ->   for j in last + 2: M[i] = ...
//
// In the masked columns each row has one value throughout, which is NaN or changes no result. One
// such column stays inside the bound and stands for all of them, so even a row of NaNs keeps its
// result.
#pragma once

#include "autoschedule/rows.h"

namespace tenloom::autoschedule {

/// Whether the stage has a select or an if_then_else, which could be a mask.
bool has_choices(const schedule::Nest& stage);

/// Shortens the loops of the plan's stages, if it can. Zero times an infinity is not zero, so the
/// plan gets `checks` on the operands that multiply masked zeros, and the loops stay whole in a
/// call where those are not finite.
void bound_by_mask(RowsPlan& plan, const Machine& machine);

}  // namespace tenloom::autoschedule
