// Schedule steps that distribute the iterations of loops over a GPU's threads, which several
// strategies share.
#pragma once

#include <vector>

#include "ir/gpu.h"
#include "schedule/schedule.h"

namespace tenloom::autoschedule {

/// A thread's loop over its runs is unrolled if it has at most this many iterations.
inline constexpr int64_t kMaxUnrolledRuns = 8;

/// The default number of threads in a block.
int64_t block_size(const ir::Gpu& gpu);

/// The powers of two from `most` down to one.
std::vector<int64_t> powers_of_two_up_to(int64_t most);

/// The last of the loops that has more than one iteration, or null.
ir::VarRef innermost(const ir::Loops& loops);

bool has_constant_extents(const ir::Loops& loops);

/// The largest power of two up to `width` that provably divides the extent of `innermost(loops)`.
/// `width` must be a power of two, and that loop must exist.
int64_t width_that_divides(const ir::Loops& loops, int64_t width);

/// The longest run of points that divides the innermost of `loops`, and whose elements in `code` a
/// thread can load and store as vectors.
int64_t vector_width(const ir::Loops& loops, const ir::NodeRef& code);

/// How many runs of `width` the points of the loops are estimated to make.
double count_runs(const ir::Loops& loops, int64_t width);

///     for i in n: for j in m   ->   for run in n * m / width: for lane in unroll(width)
/// The loops must be perfectly nested. Returns `run`. If the width is 1, there is no `lane`.
ir::VarRef fuse_into_runs(schedule::Schedule& s, const ir::Loops& loops, int64_t width);

///     for i in n   ->   for block in blockIdx.x(ceil(n / count)): for thread in `axis`(count)
/// Returns `thread`.
ir::VarRef bind_to_blocks(schedule::Schedule& s, const ir::VarRef& loop, int64_t count,
                          const std::string& axis = "threadIdx.x");

/// `stage` with a spatial loop, of one iteration if it had none.
schedule::Nest with_a_spatial_loop(schedule::Nest stage);

}  // namespace tenloom::autoschedule
