// Asking for memory early, where the hardware would not. A request may point anywhere.
#pragma once

#include "autoschedule/rows.h"

namespace tenloom::autoschedule {

/// For a scheduled map over large buffers: asks for what each vector touches a little later, since
/// the hardware's own prefetching stops at the end of every page.
ir::Stmt prefetch_streams(const ir::Stmt& map, const Machine& machine);

/// The stages of a tile would read, compute and write in turn. So the last stage to read a large
/// input asks for the tile's result, and a later one than the first asks for the next tile's input.
/// `tile` is the plan's stages, scheduled.
ir::Stmt prefetch_next_tile(const RowsPlan& plan, const ir::Stmt& tile, const Machine& machine);

}  // namespace tenloom::autoschedule
