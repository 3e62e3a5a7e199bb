// Giving the points of loops to threads.
#include <algorithm>
#include <bit>

#include "arith/dependence.h"
#include "arith/simplify.h"
#include "autoschedule/gpu/gpu.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "runtime/gpu/device_code.h"
#include "runtime/text.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

bool needs_host(const Stmt& code) {
  bool found = contains<Return>(code);
  for_each<Call>(code, [&](const Call& e) { found |= e.op == Intrinsic::kCallPacked; });
  for_each<For>(code, [&](const For& loop) { found |= loop.mode == LoopKind::kThread; });
  return found;
}

/// Takes the independent loops off the top of `code`.
Loops independent_loops(Stmt& code) {
  arith::Facts facts;
  Loops loops;
  while (const Ref<const For> loop = code.as<For>()) {
    if (loop->extent->is_volatile || uses_any(loop->extent, loops) ||
        (loop->mode != LoopKind::kParallel && arith::shared_between_iterations(loop, facts)))
      break;
    facts.assume_range(loop->var, loop->extent);
    loops.push_back({loop->var, loop->extent});
    code = loop->body;
  }
  return loops;
}

/// The most threads that a part of `code` could use, if the host ran all that is around that part.
double width_of(const Stmt& code) {
  Stmt body = code;
  const Loops loops = independent_loops(body);
  double width = volume(extents_of(loops));
  if (width > 1 || code.as<Block>() || code.as<While>()) return width;
  for_each_child(*code, [&](const Node& child) {
    if (StmtNode::includes(child))
      width = std::max(width, width_of(static_cast<const StmtNode*>(&child)));
  });
  return width;
}

}  // namespace

int64_t block_size(const Gpu& gpu) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::min<int64_t>(gpu.max_threads, 256)));
}

Loop cooperating_threads(int64_t count, int64_t resident_blocks) {
  Loop threads = thread_loop("threadIdx.x", index_constant(count));
  set_attribute(threads.attributes, kCooperative, index_constant(resident_blocks));
  return threads;
}

Loop unrolled(const std::string& name, int64_t count) {
  return {make_var(name), index_constant(count), LoopKind::kUnrolled};
}

Runs::Runs(Loops loops, int64_t width) : loops_(std::move(loops)), width_(width) {
  // Loops of one iteration come first, so that the last is one that moves.
  std::ranges::stable_partition(loops_, [](const Loop& loop) { return is_int(loop.extent, 1); });
  divides_ = !loops_.empty() && arith::can_prove(eq(loops_.back().extent % width, 0));
  points_ = product(
      transformed(loops_, [](const Loop& loop) { return arith::simplify(max(loop.extent, 0)); }));
  count_ = arith::simplify(ceil_div(points_, width));
}

Runs Runs::of_vectors(const Loops& loops, const NodeRef& code, int64_t fewest) {
  // The narrowest elements fill a vector, unless the widest then take more than two.
  int64_t narrowest = gpu::kVectorBytes;
  int64_t widest = 1;
  for_each<Buffer>(code, [&](const Buffer& buffer) {
    narrowest = std::min<int64_t>(narrowest, buffer.dtype.bytes());
    widest = std::max<int64_t>(widest, buffer.dtype.bytes());
  });
  const Runs vectors(
      loops, std::min({gpu::kVectorBytes / narrowest, 2 * gpu::kVectorBytes / widest, int64_t{8}}));
  return vectors.divides_ && estimate(vectors.count_) >= fewest ? vectors : Runs(loops, 1);
}

Loop Runs::new_lane() const { return unrolled("lane", width_); }

void Runs::add_point(Substitution& point, const Expr& run, const Expr& lane, bool clamps) const {
  Expr rest = divides_ ? run : run * width_ + lane;
  if (clamps) rest = min(rest, (divides_ ? count_ : points_) - 1);
  for (size_t d = loops_.size(); d-- > 0;) {
    const bool has_lanes = divides_ && d + 1 == loops_.size();
    const Expr extent = has_lanes ? arith::simplify(loops_[d].extent / width_) : loops_[d].extent;
    const bool is_first = d == 0 || is_int(loops_[d - 1].extent, 1);
    const Expr digit = is_int(extent, 1) || is_int(extent, 0) ? index_constant(0)
                       : is_first                             ? rest
                                                              : rest % extent;
    point[loops_[d].var] = has_lanes ? digit * width_ + lane : digit;
    if (!is_int(extent, 0)) rest = rest / extent;
  }
}

Expr Runs::has_point(const Expr& run, const Expr& lane) const {
  return divides_ ? lt(run, count_) : lt(run * width_ + lane, points_);
}

Stmt Runs::at(const Expr& run, const Stmt& body) const {
  const Loop lane = new_lane();
  Substitution point;
  add_point(point, run, lane.var);
  return wrap({lane}, if_then(has_point(run, lane.var), substitute(body, point)));
}

Stmt on_threads(const Loops& loops, const Stmt& body, const Gpu& gpu, bool in_vectors) {
  const Runs runs = in_vectors ? Runs::of_vectors(loops, body, block_size(gpu)) : Runs(loops, 1);
  const Loop threads = thread_loop(
      "threadIdx.x",
      index_constant(lanes_for(max(runs.count(), 1), static_cast<int>(block_size(gpu)))));
  const Loop blocks =
      thread_loop("blockIdx.x", arith::simplify(ceil_div(runs.count(), threads.extent)));
  return wrap({blocks, threads}, runs.at(blocks.var * threads.extent + threads.var, body));
}

Stmt bind_outer_loops(const Stmt& code, const Gpu& gpu) {
  // Below this, one thread takes less time than a launch for each step would.
  constexpr double kWorthALaunch = 64;
  if (code.as<For>() && code.as<For>()->mode == LoopKind::kThread) return code;
  if (!needs_host(code)) {
    if (buffers_written(code).empty() && buffers_read(code).empty()) return code;
    Stmt body = code;
    const Loops loops = independent_loops(body);
    const bool fills_the_device =
        volume(extents_of(loops)) >= static_cast<double>(gpu.processors * block_size(gpu));
    if (Stmt scatter = fills_the_device ? nullptr : gpu_scatter(code, gpu)) return scatter;
    bool reads_memory = false;
    for_each_child(*code, [&](const Node& child) {
      reads_memory |= ExprNode::includes(child) && child.is_volatile;
    });
    if (volume(extents_of(loops)) > 1 || reads_memory || width_of(code) < kWorthALaunch)
      return on_threads(loops, body, gpu, false);
  } else if (code.as<Block>() && code.as<Block>()->init) {
    return code;
  }
  return downcast<StmtNode>(map_children(code, [&](const NodeRef& child) -> NodeRef {
    return child.as<StmtNode>() ? bind_outer_loops(downcast<StmtNode>(child), gpu) : child;
  }));
}

}  // namespace tenloom::autoschedule
