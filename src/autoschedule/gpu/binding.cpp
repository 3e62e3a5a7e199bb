// The fallback for code that fits no GPU strategy: its outermost independent loops are bound to
// threads, and the rest runs serially in each thread.
//
//     for i: for j: S(i, j)   ->   for block: for thread: S(i, j)     i and j are independent
//     for t: for i: S(t, i)   ->   for t:                             on the host
//                                    for block: for thread: S(t, i)   a launch for each t
#include <algorithm>

#include "arith/dependence.h"
#include "autoschedule/gpu/atomics.h"
#include "autoschedule/gpu/gpu.h"
#include "autoschedule/gpu/threads.h"
#include "graph/access.h"
#include "ir/build.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

/// Whether `code` cannot be one kernel, because it returns, calls a packed function or launches
/// kernels of its own.
bool needs_host(const Stmt& code) {
  bool found = contains<Return>(code) || has_bound_loop(code);
  for_each<Call>(code, [&](const Call& e) { found |= e.op == Intrinsic::kCallPacked; });
  return found;
}

/// Removes the outermost loops that carry no dependence from `code`, and returns them. A parallel
/// loop is taken to carry none, and so must come from a strategy.
Loops peel_independent_loops(Stmt& code) {
  arith::Facts facts;
  Loops loops;
  while (const Ref<const For> loop = code.as<For>()) {
    if (loop->extent->is_volatile || uses_any(loop->extent, loops) ||
        schedule::Tree(code).block_reducing(loop->var) ||
        (loop->mode != LoopKind::kParallel && arith::shared_between_iterations(loop, facts)))
      break;
    facts.assume_range(loop->var, loop->extent);
    loops.push_back({loop->var, loop->extent});
    code = loop->body;
  }
  return loops;
}

/// The most threads that any part of `code` could use, if the host ran the code around that part.
double parallelism_of(const Stmt& code) {
  Stmt body = code;
  const Loops loops = peel_independent_loops(body);
  double parallelism = volume(extents_of(loops));
  if (parallelism > 1 || code.as<Block>() || code.as<While>()) return parallelism;
  for_each_child(*code, [&](const Node& child) {
    if (StmtNode::includes(child))
      parallelism = std::max(parallelism, parallelism_of(static_cast<const StmtNode*>(&child)));
  });
  return parallelism;
}

Stmt on_threads(const Loops& loops, const Stmt& body, const Gpu& gpu) {
  const Loops all = joined({{{make_var("point"), index_constant(1)}}, loops});
  schedule::Schedule s(wrap(all, body));
  bind_to_blocks(s, s.fuse(vars_of(all)), block_size(gpu));
  return s.root();
}

}  // namespace

bool has_bound_loop(const Stmt& code) {
  bool found = false;
  for_each<For>(code, [&](const For& loop) { found |= loop.mode == LoopKind::kThread; });
  return found;
}

Stmt bind_outer_loops(const Stmt& code, const Gpu& gpu) {
  // With less parallelism than this, one thread takes less time than a launch for each step would.
  constexpr double kMinParallelism = 64;
  if (code.as<For>() && code.as<For>()->mode == LoopKind::kThread) return code;
  if (!needs_host(code)) {
    if (buffers_written(code).empty() && buffers_read(code).empty()) return code;
    Stmt body = code;
    const Loops loops = peel_independent_loops(body);
    const bool fills_the_device =
        volume(extents_of(loops)) >= static_cast<double>(gpu.processors * block_size(gpu));
    if (Stmt scatter = fills_the_device ? nullptr : gpu_scatter(code, gpu)) return scatter;
    bool reads_memory = false;
    for_each_child(*code, [&](const Node& child) {
      reads_memory |= ExprNode::includes(child) && child.is_volatile;
    });
    if (volume(extents_of(loops)) > 1 || reads_memory || parallelism_of(code) < kMinParallelism)
      return on_threads(loops, body, gpu);
  } else if (code.as<Block>() && code.as<Block>()->init) {
    return code;
  }
  return downcast<StmtNode>(map_children(code, [&](const NodeRef& child) -> NodeRef {
    return child.as<StmtNode>() ? bind_outer_loops(downcast<StmtNode>(child), gpu) : child;
  }));
}

}  // namespace tenloom::autoschedule
