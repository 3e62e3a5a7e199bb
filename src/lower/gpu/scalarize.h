// Vector values in a GPU's kernel become loops over their lanes. The emitter turns the runs of
// those loops into wide loads and stores.
//
//     B[0:4] = A[0:4] + 1    ->    for lane in unroll(4): lanes[lane] = A[lane] + 1
//                                  for lane in unroll(4): B[lane] = lanes[lane]
//
// There are two loops because a vector is read whole before any of it is written.
#pragma once

#include "ir/nodes.h"

namespace tenloom::lower {

/// `body` must have no blocks.
ir::Stmt scalarize_vectors(const ir::Stmt& body);

}  // namespace tenloom::lower
