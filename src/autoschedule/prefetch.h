// Software prefetches, for accesses that the hardware's prefetchers do not foresee. A prefetch
// cannot fault, so its address may be out of bounds.
//
//     vectorized lane: S(A[i + lane])   ->   prefetch(A[i + distance])
//                                            vectorized lane: S(A[i + lane])
#pragma once

#include "autoschedule/reduction.h"
#include "autoschedule/rows.h"

namespace tenloom::autoschedule {

/// Makes a scheduled map over large buffers prefetch a fixed distance ahead of each vector, since
/// the hardware prefetchers of some CPUs stop at the end of every page.
ir::Stmt prefetch_streams(const ir::Stmt& map, const Machine& machine);

/// Makes a scheduled reduction prefetch the same position in the rows that it takes next, where it
/// has too few loads in flight to keep memory busy. `stage` is the nest that was planned.
ir::Stmt prefetch_next_rows(const ReductionPlan& plan, const schedule::Nest& stage,
                            const ir::Stmt& code, const Machine& machine);

/// Overlaps a tile's memory traffic with its arithmetic, which its stages would otherwise do in
/// turn. The last stage to read a large input prefetches the tile's result, and a stage after the
/// first prefetches the next tile's input. `tile` is the plan's stages, scheduled.
ir::Stmt prefetch_next_tile(const RowsPlan& plan, const ir::Stmt& tile, const Machine& machine);

/// Prefetches the panels of a sum that reads each packed weight only once, and so from memory.
ir::Stmt prefetch_panels(const ir::Stmt& code);

}  // namespace tenloom::autoschedule
