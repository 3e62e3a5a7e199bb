// Reductions that are split into two stages before they are scheduled.
#pragma once

#include "graph/run.h"

namespace tenloom::autoschedule {

/// Makes each float16 or bfloat16 sum a float32 sum, and a stage that rounds it.
///
///     for k: C += v   ->   for k: S += float32(v)
///                          C = float16(S)
void widen_half_sums(graph::Run& run);

/// Splits a reduction of an earlier stage's result to one value into a reduction for each row,
/// which can fuse with that stage, and a reduction of those.
///
///     for i, j: C += T[i, j]   ->   for i, j: R[i] += T[i, j]
///                                   for i: C += R[i]
void total_by_rows(graph::Run& run);

/// Splits a reduction over short contiguous groups, such as a group norm's channels when they are
/// last. The first stage keeps the members apart, so that it runs in whole vectors.
///
///     for g, k, m: C[g] += X[k, g * size + m]   ->   for c, k: P[c] += X[k, c]
///                                                    for g, m: C[g] += P[g * size + m]
void total_by_members(graph::Run& run);

}  // namespace tenloom::autoschedule
