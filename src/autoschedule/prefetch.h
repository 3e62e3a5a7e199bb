// Asking for memory early, where the hardware would not. A request may point anywhere.
#pragma once

#include "autoschedule/reduction.h"
#include "autoschedule/rows.h"

namespace tenloom::autoschedule {

/// For a scheduled map over large buffers: asks for what each vector touches a little later, since
/// some CPUs' own prefetching stops at the end of every page.
ir::Stmt prefetch_streams(const ir::Stmt& map, const Machine& machine);

/// For a scheduled reduction that has too few loads under way to keep memory busy: asks for the
/// same place in the rows that it takes next. `stage` is as it was planned.
ir::Stmt prefetch_next_rows(const ReductionPlan& plan, const schedule::Nest& stage,
                            const ir::Stmt& code, const Machine& machine);

/// The stages of a tile would read, compute and write in turn. So the last stage to read a large
/// input asks for the tile's result, and a later one than the first asks for the next tile's input.
/// `tile` is the plan's stages, scheduled.
ir::Stmt prefetch_next_tile(const RowsPlan& plan, const ir::Stmt& tile, const Machine& machine);

/// For a sum that reads each packed weight once, and so from memory.
ir::Stmt prefetch_panels(const ir::Stmt& code);

}  // namespace tenloom::autoschedule
