// Gives a vectorized map copies of its body that are free of its tests: one for a stencil's
// interior, and one for each piece of a concatenation. Lowering simplifies each copy under its own
// condition.
//
//     for v: vectorized l:                       for v:
//       Y[j] = if 1 <= j: X[j - 1] else 0   ->     if 1 <= v: vectorized l: Y[j] = X[j - 1]
//                                                  else: vectorized l: the body as it was
#pragma once

#include "schedule/schedule.h"

namespace tenloom::autoschedule {

/// The two innermost loops of a vectorized map.
struct RowOfVectors {
  ir::VarRef step;  // Goes through the vectors.
  ir::VarRef lane;
  int lanes = 1;
  bool is_long = false;  // Whether most of its vectors touch no edge.
};

/// `nest` is the map, as `s` has scheduled it.
void specialize_vectors(schedule::Schedule& s, const schedule::Nest& nest, const RowOfVectors& row);

}  // namespace tenloom::autoschedule
