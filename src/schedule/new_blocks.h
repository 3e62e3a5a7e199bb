// Builders for the blocks and loop nests that several primitives create.
#pragma once

#include "arith/hull.h"
#include "schedule/tree.h"

namespace tenloom::schedule {

arith::Box whole_box(const ir::Exprs& shape);

/// A block that stores `value(indices)` to each element of `buffer`. It has no bindings yet.
ir::BlockRef pointwise_block(const std::string& name, const ir::BufferRef& buffer,
                             ir::FunctionRef<ir::Expr(const ir::Exprs&)> value);

/// `block` in new loops over its whole reduction and the spatial points of `box`. Its predicate
/// keeps the points that are within its axes' extents and at which `condition` holds.
ir::Stmt with_new_loops(const ir::Block& block, const arith::Box& box,
                        ir::FunctionRef<ir::Expr(const ir::Exprs&)> condition, arith::Facts& facts,
                        bool keep_unit_loops);

/// Whether the block has an init that `init_nest` can take out of `loops`. They must start its
/// reduction, and neither the init, the spatial point nor a spatial extent may use a reduction
/// loop.
bool has_separable_init(const ir::Block& block, const Loops& loops);

/// The block's init as a block of its own, in copies of the spatial ones among `loops`.
ir::Stmt init_nest(const ir::Block& block, const Loops& loops, const std::string& name);

}  // namespace tenloom::schedule
