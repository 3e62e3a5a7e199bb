#include "autoschedule/gpu/threads.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "arith/simplify.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "ir/build.h"
#include "runtime/gpu/device_code.h"

namespace tenloom::autoschedule {

using namespace ir;
using schedule::Schedule;

int64_t block_size(const Gpu& gpu) {
  constexpr int64_t kPreferredThreads = 256;
  return powers_of_two_up_to(std::min(gpu.max_threads, kPreferredThreads)).front();
}

std::vector<int64_t> powers_of_two_up_to(int64_t most) {
  std::vector<int64_t> counts;
  for (auto count = std::bit_floor(static_cast<uint64_t>(most)); count > 0; count /= 2)
    counts.push_back(static_cast<int64_t>(count));
  return counts;
}

VarRef innermost(const Loops& loops) {
  const Loops candidates = nontrivial(loops);
  return candidates.empty() ? nullptr : candidates.back().var;
}

bool has_constant_extents(const Loops& loops) {
  return std::ranges::all_of(extents_of(loops), is_constant);
}

int64_t width_that_divides(const Loops& loops, int64_t width) {
  const Expr extent = nontrivial(loops).back().extent;
  while (width > 1 && !arith::can_prove(eq(extent % width, 0))) width /= 2;
  return width;
}

int64_t vector_width(const Loops& loops, const NodeRef& code) {
  constexpr int64_t kMaxVectorWidth = 8;
  if (!innermost(loops)) return 1;
  int64_t narrowest = gpu::kVectorBytes;
  int64_t widest = 1;
  for_each<Buffer>(code, [&](const Buffer& buffer) {
    narrowest = std::min<int64_t>(narrowest, buffer.dtype.bytes());
    widest = std::max<int64_t>(widest, buffer.dtype.bytes());
  });
  // The narrowest elements fill a vector, unless the widest then take more than two.
  const int64_t width =
      std::min({gpu::kVectorBytes / narrowest, 2 * gpu::kVectorBytes / widest, kMaxVectorWidth});
  return width_that_divides(loops, width);
}

double count_runs(const Loops& loops, int64_t width) {
  return std::max(std::ceil(graph::volume(extents_of(loops)) / static_cast<double>(width)), 1.0);
}

VarRef fuse_into_runs(Schedule& s, const Loops& loops, int64_t width) {
  if (width == 1) return s.fuse(vars_of(loops));
  const VarRef last = innermost(loops);
  const auto [vectors, lane] = s.split(last, index_constant(width));
  const Vars outer = joined({vars_except(loops, {last}), {vectors}});
  s.reorder(joined({outer, {lane}}));
  s.set_mode(lane, LoopKind::kUnrolled);
  return s.fuse(outer);
}

VarRef bind_to_blocks(Schedule& s, const VarRef& loop, int64_t count, const std::string& axis) {
  const int fitting = lanes_for(max(s.extent(loop), 1), static_cast<int>(count));
  const auto [block, thread] = s.split(loop, index_constant(fitting));
  s.bind(block, "blockIdx.x");
  s.bind(thread, axis);
  return thread;
}

schedule::Nest with_a_spatial_loop(schedule::Nest stage) {
  if (stage.spatial_loops().empty())
    stage.loops.insert(stage.loops.begin(), {make_var("point"), index_constant(1)});
  return stage;
}

}  // namespace tenloom::autoschedule
