// The GPU strategy that fuses a chain of reductions and maps along rows, such as softmax or a norm,
// into one kernel.
//
//     for r: for k: M[r] max= X[r, k]               for block: for r:          threadIdx.y
//     for r: for j: Y[r, j] = f(X[r, j], M[r])  ->    for k: M max= X[r, k]    threadIdx.x
//                                                     for j: Y[r, j] = ...     threadIdx.x
#pragma once

#include "autoschedule/gpu/offers.h"
#include "graph/grouping.h"

namespace tenloom::autoschedule {

struct GpuRowsPlan {
  graph::Group group;
  size_t depth = 0;     // The number of leading axes that identify a row.
  int64_t threads = 1;  // Per row.
  int64_t rows = 1;     // Per block.
  double cycles = 0;
  double cycles_apart = 0;  // The cycles with a kernel for each stage.

  double gain() const { return cycles_apart - cycles; }
};

/// Plans the chain that ends in the one stage of `last`. Returns nullopt unless one kernel is
/// cheaper than a kernel for each stage.
std::optional<GpuRowsPlan> plan_gpu_rows(const graph::Group& last, CyclesApart cycles_apart,
                                         const ir::Gpu& gpu);

std::string explain(const GpuRowsPlan& plan);

ir::Stmt apply(const GpuRowsPlan& plan);

}  // namespace tenloom::autoschedule
