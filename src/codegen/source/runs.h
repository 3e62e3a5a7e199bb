// Finds the accesses of an unrolled loop that can be merged into vector loads and stores.
//
//     for l in unroll(4): B[i + l] = f(A[i + l])   ->   a = load4(&A[i])
//                                                       for l in unroll(4): b[l] = f(a[l])
//                                                       store4(&B[i], b)
#pragma once

#include "ir/nodes.h"

namespace tenloom::codegen {

/// Consecutive elements of global or shared memory, one for each iteration of a loop, that one or
/// two aligned accesses can move.
struct Run {
  ir::BufferRef buffer;
  ir::Expr index;  // The subscript in the loop's body.
  ir::Expr start;  // Its value in the first iteration.
  bool is_written = false;
};

/// The runs of a short unrolled loop that may be loaded before it, or stored after it.
std::vector<Run> runs_of(const ir::For& lanes);

}  // namespace tenloom::codegen
