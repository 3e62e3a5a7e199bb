// Finds the shape of a launch: its grid of blocks, and the threads of each block.
#include <algorithm>

#include "arith/facts.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/printer.h"
#include "lower/gpu/kernel.h"
#include "runtime/text.h"

namespace tenloom::lower {

using namespace ir;

namespace {

/// The most threads along x for a bound loop of symbolic extent, whose iterations they stride over.
constexpr int64_t kThreadsForSymbolicExtent = 128;

Loops unit_loops(const std::string& kind) {
  return transformed(std::array{".x", ".y", ".z"},
                     [&](const char* axis) { return thread_loop(kind + axis, index_constant(1)); });
}

/// Moves the loops over blocks that enclose the whole kernel from `s` to `blocks`. Their extents
/// may use only `known`, which the host has. Any other loop over blocks stays, and runs serially.
Stmt without_blocks(const Stmt& s, const std::vector<NodeRef>& known, Loops& blocks) {
  const auto* loop = s.as<For>();
  const auto axis = loop ? axis_of(*loop, "blockIdx") : std::nullopt;
  const auto is_known = [&](const NodeRef& item) { return has(known, item); };
  if (axis && is_int(blocks[*axis].extent, 1) && !loop->extent->is_volatile &&
      std::ranges::all_of(free_items(loop->extent), is_known)) {
    if (is_int(loop->extent, 1))
      return without_blocks(substitute(loop->body, {{loop->var, index_constant(0)}}), known,
                            blocks);
    blocks[*axis] = Loop::of(*loop);
    return without_blocks(loop->body, known, blocks);
  }
  const bool may_descend =
      loop ? loop->mode == LoopKind::kThread || is_int(loop->extent, 1)
           : s.as<Allocate>() || s.as<Bind>() || (s.as<If>() && !s.as<If>()->else_case);
  if (!may_descend) return s;
  return downcast<StmtNode>(map_children(s, [&](const NodeRef& child) -> NodeRef {
    return child.as<StmtNode>() ? without_blocks(downcast<StmtNode>(child), known, blocks) : child;
  }));
}

/// Raises the extent of each of `threads` to that of the outermost loops that are bound to its
/// axis. `bound` has a bit for each axis that an enclosing loop is bound to.
void count_threads(const Node& node, unsigned bound, Loops& threads) {
  const auto* loop = NodeRef(&node).as<For>();
  const auto axis = loop ? axis_of(*loop, "threadIdx") : std::nullopt;
  if (axis && (bound & (1U << *axis)) == 0) {
    int64_t count = arith::Facts().bounds(loop->extent).hi;
    if (!is_constant(loop->extent))
      count = std::min(count, *axis == 0 ? kThreadsForSymbolicExtent : 2);
    threads[*axis].extent = max(threads[*axis].extent, count);
    bound |= 1U << *axis;
  }
  for_each_child(node, [&](const Node& child) {
    if (StmtNode::includes(child)) count_threads(child, bound, threads);
  });
}

void check_limits(const GpuKernel& kernel, const Gpu& gpu) {
  constexpr int64_t kMaxThreadsAlongZ = 64;
  double count = 1;
  for (const Loop& loop : kernel.threads)
    count *= static_cast<double>(as_int(loop.extent).value_or(1));
  const bool is_cuda = gpu.type == kDLCUDA;
  if (count > static_cast<double>(gpu.max_threads) ||
      (is_cuda && as_int(kernel.threads[2].extent) > kMaxThreadsAlongZ)) {
    fail(ErrorKind::kSchedule, "a block of ", tuple_text(extents_of(kernel.threads)),
         " threads is more than the device's ", gpu.max_threads, is_cuda ? ", with 64 along z" : "",
         ": split the loops, and bind less to threadIdx");
  }
  if (gpu.type != kDLOpenCL &&
      std::max(as_int(kernel.blocks[1].extent), as_int(kernel.blocks[2].extent)) > UINT16_MAX) {
    fail(ErrorKind::kSchedule, "a grid of ", tuple_text(extents_of(kernel.blocks)),
         " blocks has more than 65535 along y or z: bind the longest loop to blockIdx.x");
  }
}

}  // namespace

std::optional<size_t> axis_of(const For& loop, std::string_view kind) {
  return loop.mode == LoopKind::kThread ? bound_axis(loop.attributes, kind) : std::nullopt;
}

Expr linear_index(const Loops& loops) {
  Expr position = index_constant(0);
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop)
    position = position * loop->extent + loop->var;
  return position;
}

GpuKernel with_grid(const Stmt& root, const Gpu& gpu) {
  GpuKernel kernel{unit_loops("blockIdx"), unit_loops("threadIdx"), nullptr, {}, {}};
  kernel.body = without_blocks(root, free_items(root), kernel.blocks);
  count_threads(*kernel.body, 0, kernel.threads);
  check_limits(kernel, gpu);
  return kernel;
}

void fold_long_grid(GpuKernel& kernel, const Gpu& gpu) {
  constexpr int64_t kMaxRowWidth = 1 << 16;
  Loop& along_x = kernel.blocks[0];
  Loop& along_z = kernel.blocks[2];
  const Expr count = along_x.extent;
  const int64_t max_blocks = UINT32_MAX / as_int(kernel.threads[0].extent).value_or(1);
  if (gpu.type != kDLROCM || !is_int(along_z.extent, 1) ||
      as_int(count).value_or(INT64_MAX) <= max_blocks)
    return;
  along_z.extent = max(ceil_div(count, index_constant(kMaxRowWidth)), 1);
  along_x.extent = ceil_div(count, along_z.extent);
  // Interleaved rows spare each thread a division by a variable.
  const VarRef block = copy_var(along_x.var, "_folded");
  const Stmt body = substitute(kernel.body, {{along_x.var, block}});
  kernel.body = make<Bind>(block, along_x.var * along_z.extent + along_z.var,
                           if_then(lt(block, count), body));
}

}  // namespace tenloom::lower
