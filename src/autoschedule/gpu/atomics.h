// The GPU strategy for scatters. Each term gets a thread, which combines it atomically into the
// element that the term's subscripts name.
//
//     for k: B[I[k]] += A[k]   ->   for block: for thread: atomic_add(&B[I[k]], A[k])
#pragma once

#include "ir/gpu.h"
#include "ir/nodes.h"

namespace tenloom::autoschedule {

/// Returns null unless `code` is a loop nest around one reduction step whose subscripts come from
/// data, and has enough terms to be worth a thread for each.
ir::Stmt gpu_scatter(const ir::Stmt& code, const ir::Gpu& gpu);

}  // namespace tenloom::autoschedule
