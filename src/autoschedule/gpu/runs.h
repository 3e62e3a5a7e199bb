// Subscripts for the code of one thread inside a tile, where several loops are counted as one.
#pragma once

#include <string>

#include "ir/loops.h"

namespace tenloom::autoschedule {

ir::Loop unrolled(const std::string& name, int64_t count);

/// A loop whose body is the code of each thread, barriers and all.
ir::Loop cooperating_threads(int64_t count, int64_t resident_blocks);

/// Several loops as one, which is taken in runs of `width`.
class Runs {
 public:
  Runs(ir::Loops loops, int64_t width);

  const ir::Expr& count() const { return count_; }
  ir::Loop new_lane() const { return unrolled("lane", width_); }
  /// Gives the loops their values. With `clamps`, a point past the end becomes the last.
  void add_point(ir::Substitution& point, const ir::Expr& run, const ir::Expr& lane,
                 bool clamps = false) const;
  ir::Expr has_point(const ir::Expr& run, const ir::Expr& lane) const;

 private:
  ir::Loops loops_;
  int64_t width_;
  bool divides_ = false;
  ir::Expr points_;
  ir::Expr count_;
};

}  // namespace tenloom::autoschedule
