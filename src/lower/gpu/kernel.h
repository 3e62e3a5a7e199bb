// One launch on a GPU, and the passes that take it from loops to the code of one thread.
//
// A loop that is bound to a thread axis means what a serial loop does, unless it is cooperative
// (`ir::kCooperative`). There are two exceptions. Its iterations are assumed to be independent,
// apart from reductions. And a buffer of shared scope has one instance for the whole block,
// wherever it is allocated.
#pragma once

#include <unordered_set>

#include "ir/function_ref.h"
#include "ir/loops.h"
#include "ir/target.h"

namespace tenloom::lower {

// The scopes that these passes give to buffers, besides `ir::kShared`.

/// Each thread has its own instance of the buffer.
inline constexpr std::string_view kPrivate = "local";
/// Several threads write the buffer. `place_buffers` can make it private only if each thread
/// accesses just its own elements.
inline constexpr std::string_view kDistributed = "spread";
/// The shared memory of a cross-thread reduction. All threads must run the allocation's body.
inline constexpr std::string_view kExchange = "exchange";

using BufferSet = std::unordered_set<ir::BufferRef>;

struct GpuKernel {
  ir::Loops blocks;   // The loops over blockIdx.x, y and z.
  ir::Loops threads;  // The loops over threadIdx.x, y and z, whose extents are constant.
  ir::Stmt body;      // The code of one thread.
  /// The global buffers in which a thread may access what another thread of its block has written.
  /// They need barriers, as shared memory does.
  BufferSet shared_globals;
  /// The temporaries that fit neither private nor shared memory. The host allocates them in global
  /// memory.
  ir::Buffers workspace;
  /// The value of `ir::kCooperative`, if the kernel's loop over threads has that attribute.
  std::optional<int64_t> resident_blocks = std::nullopt;

  /// The loops over threads whose extent is above 1.
  ir::Loops nontrivial_threads() const { return ir::nontrivial(threads); }
  ir::Stmt whole() const { return ir::wrap(blocks, ir::wrap(threads, body)); }
};

// grid.cpp

/// Makes a kernel of `root`: takes out its loops over blocks, and finds the number of threads along
/// each axis. Throws a ScheduleError if either exceeds the device's limits.
///
///     for b in blockIdx.x(n):              blocks = (n, 1, 1), threads = (64, 1, 1)
///       for t in threadIdx.x(32): S   ->   body:  for t in threadIdx.x(32): S
///       for u in threadIdx.x(64): T               for u in threadIdx.x(64): T
GpuKernel with_grid(const ir::Stmt& root, const ir::Gpu& gpu);

/// HIP counts a grid's threads along x in 32 bits. Where there may be more, the blocks also take z.
///
///     for b in blockIdx.x(n): f(b)   ->   for z in blockIdx.z(rows): for x in blockIdx.x(width):
///                                           if x * rows + z < n: f(x * rows + z)
void fold_long_grid(GpuKernel& kernel, const ir::Gpu& gpu);

/// 0, 1 or 2 if the loop is bound to the x, y or z of `kind`, which is "blockIdx" or "threadIdx".
std::optional<size_t> axis_of(const ir::For& loop, std::string_view kind);

/// The linear index of the loops' current iteration, in which the first loop varies fastest, as x
/// does in a block.
ir::Expr linear_index(const ir::Loops& loops);

// threads.cpp

/// Removes the loops over threads from the body, which then uses the kernel's one variable for each
/// axis. A statement outside those loops runs in the first thread, or in all of them if it writes
/// only private memory. A step that several threads combine into one element becomes a cross-thread
/// reduction.
///
///     C = 0                         if tx == 0: C = 0
///     for t in threadIdx.x:    ->   partial = 0
///       for k: C += A[k, t]         for k: partial += A[k, tx]
///                                   total = all_reduce(partial); if tx == 0: C += total
void unify_threads(GpuKernel& kernel, const ir::Gpu& gpu);

// all_reduce.cpp

/// The *exchange* of a cross-thread reduction. It combines the threads' `partials` along the thread
/// axes `axes`, and resets them to the identity. The first thread along those axes runs the code
/// that `finish` returns for the totals.
///
///     for d in 16, 8, 4, 2, 1: partial += shuffle_down(partial, d)    if shuffles apply
///     if tx % 32 == 0: exchange[tx / 32] = partial                    in shared memory
///     if tx == 0: finish(sum of exchange)                             after a tree, if it is long
ir::Stmt all_reduce(const GpuKernel& kernel, const std::vector<size_t>& axes,
                    const ir::Buffers& partials, const ir::ReducerRef& reducer, const ir::Gpu& gpu,
                    ir::FunctionRef<ir::Stmt(const ir::Exprs&)> finish);

// placement.cpp

/// Shrinks each buffer to the region that is accessed, and puts it in private, shared or global
/// memory.
///
///     T: (128, 4); T[tx, j] = ...; ... = T[tx, j]       ->   T: (1, 4), private; T[0, j]
///     T: (128, 4); T[tx, j] = ...; ... = T[127 - tx, j] ->   T: (128, 4), shared
void place_buffers(GpuKernel& kernel, const ir::Gpu& gpu);

/// Privatizes `buffer` for each iteration of the loops `owners`. It is replaced by a buffer with
/// one more leading dimension, which the returned `body` indexes by the owner.
ir::Stmt with_copy_for_each(const ir::Loops& owners, ir::BufferRef& buffer, const ir::Stmt& body);

// guard_memory.cpp

/// Guards each access to global memory, if the kernel has both run-time checks and barriers or
/// shuffles. A thread that fails a check cannot return there, since others wait for it, and its
/// later subscripts may then be anything. The buffers must be flat.
///
///     B[i] = A[j]   ->   if 0 <= i < size(B): B[i] = A[j] if 0 <= j < size(A) else 0
ir::Stmt guard_memory(const ir::Stmt& body);

// barriers.cpp

bool is_barrier(const ir::Stmt& s);
/// Whether `s` contains a *collective*: a barrier or an exchange, which every thread of a block
/// must reach.
bool has_collective(const ir::Stmt& s);

/// As `if_then`, but the condition moves inside, so that all threads still reach the collectives.
///
///     if c: S; barrier; T   ->   (if c: S); barrier; (if c: T)
ir::Stmt guarded(const ir::Expr& condition, const ir::Stmt& body);
/// The same for both sides of a branch. `else_case` may be null.
ir::Stmt guarded(const ir::Expr& condition, const ir::Stmt& then_case, const ir::Stmt& else_case);

/// Puts a barrier between statements whose accesses to shared memory or to `shared_globals`
/// conflict, in as few loops as possible.
///
///     for k:                   for k:
///       T[tx] = A[k, tx]   ->    T[tx] = A[k, tx]; barrier
///       S(T[31 - tx])            S(T[31 - tx]); barrier
void insert_barriers(GpuKernel& kernel);

}  // namespace tenloom::lower
