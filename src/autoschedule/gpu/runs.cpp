#include "autoschedule/gpu/runs.h"

#include <algorithm>

#include "arith/simplify.h"
#include "ir/attributes.h"
#include "ir/build.h"

namespace tenloom::autoschedule {

using namespace ir;

Loop cooperating_threads(int64_t count, int64_t resident_blocks) {
  Loop threads = thread_loop("threadIdx.x", index_constant(count));
  set_attribute(threads.attributes, kCooperative, index_constant(resident_blocks));
  return threads;
}

Loop unrolled(const std::string& name, int64_t count) {
  return {make_var(name), index_constant(count), LoopKind::kUnrolled};
}

Runs::Runs(Loops loops, int64_t width) : loops_(std::move(loops)), width_(width) {
  // Loops of extent 1 go first, so that the lanes run along a loop that has several iterations.
  std::ranges::stable_partition(loops_, [](const Loop& loop) { return is_int(loop.extent, 1); });
  divides_ = !loops_.empty() && arith::can_prove(eq(loops_.back().extent % width, 0));
  points_ = product(
      transformed(loops_, [](const Loop& loop) { return arith::simplify(max(loop.extent, 0)); }));
  count_ = arith::simplify(ceil_div(points_, width));
}

void Runs::add_point(Substitution& point, const Expr& run, const Expr& lane, bool clamps) const {
  Expr rest = divides_ ? run : run * width_ + lane;
  if (clamps) rest = min(rest, (divides_ ? count_ : points_) - 1);
  for (size_t d = loops_.size(); d-- > 0;) {
    const bool has_lanes = divides_ && d + 1 == loops_.size();
    const Expr extent = has_lanes ? arith::simplify(loops_[d].extent / width_) : loops_[d].extent;
    const bool is_outermost = d == 0 || is_int(loops_[d - 1].extent, 1);
    // The outermost loop takes all that is left of the index, and so needs no remainder.
    Expr digit = index_constant(0);
    if (!is_int(extent, 1) && !is_int(extent, 0)) digit = is_outermost ? rest : rest % extent;
    point[loops_[d].var] = has_lanes ? digit * width_ + lane : digit;
    if (!is_int(extent, 0)) rest = rest / extent;
  }
}

Expr Runs::has_point(const Expr& run, const Expr& lane) const {
  return divides_ ? lt(run, count_) : lt(run * width_ + lane, points_);
}

}  // namespace tenloom::autoschedule
