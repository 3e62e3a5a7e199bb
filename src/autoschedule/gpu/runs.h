// Loops and subscripts for the code of one thread inside a tile, where several loops are indexed as
// if they were fused.
#pragma once

#include <string>

#include "ir/loops.h"

namespace tenloom::autoschedule {

ir::Loop unrolled(const std::string& name, int64_t count);

/// A loop over threadIdx.x whose body is already the code of one thread, barriers included.
/// Lowering leaves it as it is (`ir::kCooperative`).
ir::Loop cooperating_threads(int64_t count, int64_t resident_blocks);

/// The iterations of several loops in row-major order, cut into *runs* of `width`. A *lane* is a
/// position in a run.
class Runs {
 public:
  Runs(ir::Loops loops, int64_t width);

  /// The number of runs.
  const ir::Expr& count() const { return count_; }
  ir::Loop new_lane() const { return unrolled("lane", width_); }
  /// Adds to `point` the loops' values at this lane of this run. If `clamps` is set, a point past
  /// the end is moved back into the last run.
  void add_point(ir::Substitution& point, const ir::Expr& run, const ir::Expr& lane,
                 bool clamps = false) const;
  /// The condition that this lane of this run is not past the end.
  ir::Expr has_point(const ir::Expr& run, const ir::Expr& lane) const;

 private:
  ir::Loops loops_;
  int64_t width_;
  bool divides_ = false;  // Whether the width divides the innermost extent.
  ir::Expr points_;
  ir::Expr count_;
};

}  // namespace tenloom::autoschedule
