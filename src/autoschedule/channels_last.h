// A rewrite for stages in which data gives the last subscript of a table, and many channels share
// that subscript, as in sampling an image on a grid. With the channels last, a gather or a scatter
// of single elements becomes one of whole vectors.
//
//     for c: for i: Y[c, i] = X[c, P[i]]   ->   for p: for c: X'[p, c] = X[c, p]
//                                               for i: for c: Y'[i, c] = X'[P[i], c]
//                                               for c: for i: Y[c, i] = Y'[i, c]
#pragma once

#include "autoschedule/autoschedule.h"
#include "graph/run.h"

namespace tenloom::autoschedule {

/// Rewrites each stage that would gather or scatter more elements than it takes to transpose its
/// operands and its result.
void put_channels_last(graph::Run& run, const Machine& machine, Notes* notes);

}  // namespace tenloom::autoschedule
