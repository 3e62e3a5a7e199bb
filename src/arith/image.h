// Exactly which points a nest of loops reaches, and in which iteration.
#pragma once

#include "arith/accesses.h"
#include "arith/hull.h"

namespace tenloom::arith {

/// The points that some indices take while their loops run and all else stays fixed.
struct Image {
  /// If so, the points are just those of `box` where the conditions hold.
  bool is_exact = false;
  Box box;
  ir::Vars coordinates;
  ir::Exprs conditions;  // In terms of the coordinates.
  /// Likewise, the loops whose iteration follows from the point.
  ir::Substitution iterations;

  /// `e` with `point` for the coordinates.
  ir::Expr at(const ir::Expr& e, const ir::Exprs& point) const;
  /// The condition that an exact image has this point.
  ir::Expr contains(const ir::Exprs& point) const;
  /// Null if several iterations of the loop may reach the point.
  ir::Expr iteration(const ir::VarRef& loop, const ir::Exprs& point) const;
};

/// Undoes the splits and fuses that made the indices. `facts` hold outside the loops.
Image image_of(const ir::Exprs& indices, const ir::Loops& loops, const ir::Exprs& guards,
               Facts& facts);

inline Image image_of(const Access& access, Facts& facts) {
  return image_of(access.indices, access.loops, access.guards, facts);
}

}  // namespace tenloom::arith
