// One launch on a GPU, and the passes that take it from loops to the code of one thread.
//
// A bound loop means what a serial one does, unless it is cooperative, and with two exceptions. Its
// iterations are taken to be independent, but for reductions. And a buffer of shared scope is one
// for a whole block, wherever it is allocated.
#pragma once

#include <unordered_set>

#include "ir/function_ref.h"
#include "ir/loops.h"
#include "ir/target.h"

namespace tenloom::lower {

// Scopes, beside kShared.
inline constexpr std::string_view kPrivate = "local";
/// Several threads write it. It is private only if each keeps to its own elements.
inline constexpr std::string_view kSpread = "spread";
/// Shared memory of a reduction across threads. All threads run the allocation's body.
inline constexpr std::string_view kExchange = "exchange";

using BufferSet = std::unordered_set<ir::BufferRef>;

struct GpuKernel {
  ir::Loops blocks;   // x, y and z.
  ir::Loops threads;  // Likewise, with constant extents.
  ir::Stmt body;      // Of one thread.
  /// Global buffers through which one thread may hear from another.
  BufferSet messages;
  /// Global memory for what fits no other, which the host allocates.
  ir::Buffers workspace;
  /// For cooperating threads, the value of their attribute.
  std::optional<int64_t> resident_blocks = std::nullopt;

  /// The loops over threads that have more than one.
  ir::Loops busy_threads() const { return ir::nontrivial(threads); }
  ir::Stmt whole() const { return ir::wrap(blocks, ir::wrap(threads, body)); }
};

// grid.cpp

/// Takes the loops over blocks out of `root`, counts its threads, and holds both to the limits.
GpuKernel with_grid(const ir::Stmt& root, const ir::Gpu& gpu);

/// HIP counts a grid's threads along x in 32 bits. Where there may be more, the blocks also take z.
///
///     for b in blockIdx.x(n): f(b)   ->   for z in blockIdx.z(rows): for x in blockIdx.x(width):
///                                           if x * rows + z < n: f(x * rows + z)
void fold_long_grid(GpuKernel& kernel, const ir::Gpu& gpu);

/// 0 to 2 for a loop that is bound to the x, y or z of `kind`.
std::optional<size_t> axis_of(const ir::For& loop, std::string_view kind);

/// The row-major position of the loops' variables, of which the first moves fastest.
ir::Expr position_in(const ir::Loops& loops);

// threads.cpp

/// Gives every loop that is bound to one thread the same variable, and leaves none of them.
void unify_threads(GpuKernel& kernel, const ir::Gpu& gpu);

// all_reduce.cpp

/// Combines every thread's `partials` along `axes`, and sets them to the identity again. In the
/// first thread along those, `finish` gets the totals.
ir::Stmt all_reduce(const GpuKernel& kernel, const std::vector<size_t>& axes,
                    const ir::Buffers& partials, const ir::ReducerRef& reducer, const ir::Gpu& gpu,
                    ir::FunctionRef<ir::Stmt(const ir::Exprs&)> finish);

// placement.cpp

/// Shrinks each buffer, and puts it in private, shared or global memory.
void place_buffers(GpuKernel& kernel, const ir::Gpu& gpu);

/// `body` with a copy of `buffer` for each point of `owners`. `buffer` becomes all of those.
ir::Stmt with_copy_for_each(const ir::Loops& owners, ir::BufferRef& buffer, const ir::Stmt& body);

// guard_memory.cpp

/// A thread that fails a check has to go on if others wait for it, and then nothing says where it
/// points. So such a kernel, whose buffers are flat, tests each of its global subscripts.
ir::Stmt guard_memory(const ir::Stmt& body);

// barriers.cpp

bool is_barrier(const ir::Stmt& s);
/// Whether it has a barrier or an exchange, which every thread of a block must reach.
bool needs_all(const ir::Stmt& s);

/// As `if_then`, but all threads go on reaching the barriers and exchanges in `body`.
ir::Stmt guarded(const ir::Expr& condition, const ir::Stmt& body);

void insert_barriers(GpuKernel& kernel);

}  // namespace tenloom::lower
