// Region analysis: a bounding box, or *hull*, of the elements that some accesses touch.
#pragma once

#include "arith/accesses.h"

namespace tenloom::arith {

struct Box {
  ir::Exprs origin;
  ir::Exprs extents;
};

/// A box around the accesses, over all iterations of their loops, with all other variables fixed.
/// Its extents are constants wherever possible, so it may reach outside `shape`. A dimension with
/// no provably smaller bound is taken whole from `shape`. `facts` hold outside the accesses.
Box hull_of(const Accesses& accesses, const ir::Exprs& shape, Facts& facts);

/// Redirects the accesses in `s` from `whole` to `part`, a buffer for the box that starts at
/// `origin`.
///
///     whole[i]   ->   part[i - origin]
ir::Stmt on_part(const ir::Stmt& s, const ir::BufferRef& whole, const ir::BufferRef& part,
                 const ir::Exprs& origin);

}  // namespace tenloom::arith
