// A mask that is linear in the axes bounds the loops of a tile of rows, as in causal attention.
// One with two ends, such as a sliding window, bounds them on both sides.
//
//     for j in n: S[i, j] = if j <= i: s else -inf        for j in last i + 2: the same
//     for j in n: M[i] = max(M[i], S[i, j])          ->   for j in last i + 2: the same
//
// Past the mask each row has one value throughout, which is NaN or changes no result. One such
// column stays inside the bound and stands for all of them, so even a row of NaNs is as it was.
#pragma once

#include "autoschedule/rows.h"

namespace tenloom::autoschedule {

/// Whether it has anything that could be a mask.
bool has_choices(const schedule::Nest& stage);

/// Shortens the loops of the plan's stages, if it can. Zero times an infinity is not zero, so the
/// loops stay whole in a call where what meets the masked zeros is not finite, as `checks` tell.
void bound_by_mask(RowsPlan& plan, const Machine& machine);

}  // namespace tenloom::autoschedule
