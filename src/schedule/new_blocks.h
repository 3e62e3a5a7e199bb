// Blocks and loops that primitives make.
#pragma once

#include "arith/hull.h"
#include "schedule/tree.h"

namespace tenloom::schedule {

arith::Box whole_box(const ir::Exprs& shape);

/// A block that stores `value(indices)` to each element of `buffer`. It has no bindings yet.
ir::BlockRef pointwise_block(const std::string& name, const ir::BufferRef& buffer,
                             ir::FunctionRef<ir::Expr(const ir::Exprs&)> value);

/// `block` in new loops, over its reduction and the spatial points of `box` that are its own and
/// where `condition` holds.
ir::Stmt with_new_loops(const ir::Block& block, const arith::Box& box,
                        ir::FunctionRef<ir::Expr(const ir::Exprs&)> condition, arith::Facts& facts,
                        bool keep_unit_loops);

/// The block's init as a block of its own, in copies of the spatial ones among `loops`.
ir::Stmt init_nest(const ir::Block& block, const Loops& loops, const std::string& name);

}  // namespace tenloom::schedule
