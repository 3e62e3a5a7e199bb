// The *image* of an access: exactly which points a loop nest reaches, and in which iteration.
//
//     for o in 4: for i in 8: A[o * 8 + i]   ->   0 <= x < 32, at o = x // 8 and i = x % 8
#pragma once

#include "arith/accesses.h"
#include "arith/hull.h"

namespace tenloom::arith {

/// The points that some indices take while their loops run and all else stays fixed.
struct Image {
  /// Whether the points are exactly those of `box` at which `conditions` hold.
  bool is_exact = false;
  Box box;
  ir::Vars coordinates;
  ir::Exprs conditions;  // In terms of the coordinates.
  /// For each loop whose iteration the point determines, that iteration in terms of the
  /// coordinates.
  ir::Substitution iterations;

  /// `e` with `point` for the coordinates.
  ir::Expr at(const ir::Expr& e, const ir::Exprs& point) const;
  /// The condition that an exact image has this point.
  ir::Expr contains(const ir::Exprs& point) const;
  /// The iteration of `loop` that reaches `point`, or null if several may.
  ir::Expr iteration(const ir::VarRef& loop, const ir::Exprs& point) const;
};

/// Computes the image by undoing the splits and fuses that made the indices. `facts` hold outside
/// the loops.
Image image_of(const ir::Exprs& indices, const ir::Loops& loops, const ir::Exprs& guards,
               Facts& facts);

inline Image image_of(const Access& access, Facts& facts) {
  return image_of(access.indices, access.loops, access.guards, facts);
}

}  // namespace tenloom::arith
