#pragma once

#include "autoschedule/rows.h"

namespace tenloom::autoschedule {

/// The stages of a tile would wait for memory and compute in turn. So where several of them read a
/// large input, the last one asks for the next tile's part of it, and for this tile's result.
/// `tile` is the plan's stages, scheduled.
ir::Stmt prefetch_next_tile(const RowsPlan& plan, const ir::Stmt& tile, const Machine& machine);

}  // namespace tenloom::autoschedule
