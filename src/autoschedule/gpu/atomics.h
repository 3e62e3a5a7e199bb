// A scatter on a GPU. A thread for each term combines it into whichever element the term names.
//
//     for k: B[I[k]] += A[k]   ->   for block: for thread: atomic_add(&B[I[k]], A[k])
#pragma once

#include "ir/gpu.h"
#include "ir/nodes.h"

namespace tenloom::autoschedule {

/// Null unless the code is loops around one step whose place comes from data, and is worth a thread
/// for each point.
ir::Stmt gpu_scatter(const ir::Stmt& code, const ir::Gpu& gpu);

}  // namespace tenloom::autoschedule
