// Boxes that hold at least what some accesses touch.
#pragma once

#include "arith/accesses.h"

namespace tenloom::arith {

struct Box {
  ir::Exprs origin;
  ir::Exprs extents;
};

/// A box around the accesses while their loops run and all else stays fixed. Its extents are
/// constants wherever they can be, and so it may reach outside `shape`. Where nothing less than a
/// whole dimension of `shape` is known to do, it takes that. `facts` hold outside the accesses.
Box hull_of(const Accesses& accesses, const ir::Exprs& shape, Facts& facts);

/// `s` on `part`, whose first element is the one of `whole` at `origin`.
ir::Stmt on_part(const ir::Stmt& s, const ir::BufferRef& whole, const ir::BufferRef& part,
                 const ir::Exprs& origin);

}  // namespace tenloom::arith
