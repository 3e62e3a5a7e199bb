// Steps that give the points of loops to a GPU's threads, which several strategies take.
#pragma once

#include <vector>

#include "ir/gpu.h"
#include "schedule/schedule.h"

namespace tenloom::autoschedule {

/// The threads of a block whose strategy has no reason for another count.
int64_t block_size(const ir::Gpu& gpu);

/// The powers of two from `most` down to one.
std::vector<int64_t> halvings_of(int64_t most);

/// The last of the loops that has more than one iteration, or null.
ir::VarRef innermost(const ir::Loops& loops);

/// The longest run of points along the innermost of `loops` that divides it, and whose elements in
/// `code` a thread can move as vectors.
int64_t vector_width(const ir::Loops& loops, const ir::NodeRef& code);

/// How many runs of `width` the points of the loops are estimated to make.
double count_runs(const ir::Loops& loops, int64_t width);

///     for i in n: for j in m   ->   for run in n * m / width: for lane in unroll(width)
/// The loops hold one another directly. Returns `run`, and `lane` unless the width is one.
ir::Vars fuse_into_runs(schedule::Schedule& s, const ir::Loops& loops, int64_t width = 1);

///     for i in n   ->   for block in blockIdx.x(ceil(n / count)): for thread in `axis`(count)
/// Returns (block, thread).
std::pair<ir::VarRef, ir::VarRef> bind_to_blocks(schedule::Schedule& s, const ir::VarRef& loop,
                                                 int64_t count,
                                                 const std::string& axis = "threadIdx.x");

/// `stage` with a spatial loop, of one iteration if it had none.
schedule::Nest with_a_spatial_loop(schedule::Nest stage);

}  // namespace tenloom::autoschedule
