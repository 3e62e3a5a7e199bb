// Checked rewrites of loops and blocks. Each keeps what the statement computes, up to the order of
// a reduction, or else throws a ScheduleError that names the loop or block and the remedy.
#pragma once

#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/nodes.h"
#include "schedule/intrinsic.h"
#include "schedule/tree.h"

namespace tenloom::schedule {

/// What Schedule::pad computes at the points that a guard excluded.
enum class Padding : uint8_t {
  kRepeatLast,  // The value of the last valid point.
  kZeroLoads,   // The value that results if the loads there give zero.
};

/// An index map: the expressions `to`, as functions of the variables `from`.
struct IndexMap {
  ir::Vars from;
  ir::Exprs to;
};

/// Loops are named by their variables, and blocks by their names.
class Schedule : public Tree {
 public:
  /// A schedule for an automatic strategy. It skips the dependence checks of `reorder`, `set_mode`
  /// and `bind`, so the strategy must itself know that the iterations are independent.
  explicit Schedule(ir::Stmt root) : Tree(std::move(root)) {}
  /// A schedule for a user, with all checks. Blocks that share a name are renamed to differ.
  explicit Schedule(const ir::PrimFuncRef& func);

  /// The function as it now stands.
  ir::PrimFuncRef function() const;

  // loops.cpp

  ///     S   ->   let name = size: S
  /// Returns the variable, which keeps the subscripts of a split by it small. A constant `size` is
  /// returned as it is.
  ir::Expr name_size(const std::string& name, const ir::Expr& size);

  ///     for i in n: S(i)   ->   for o in ceil(n / f): for r in f: if o * f + r < n: S(o * f + r)
  /// Returns (o, r). With `never_empty`, o has an iteration even if n is zero.
  std::pair<ir::VarRef, ir::VarRef> split(const ir::VarRef& loop, const ir::Expr& factor,
                                          bool never_empty = false);

  ///     for i in n: S(i)   ->   for a in f0: for b in f1: if a * f1 + b < n: S(a * f1 + b)
  /// Makes one loop for each factor, outermost first. One factor may be null, and is then inferred.
  ir::Vars split(const ir::VarRef& loop, ir::Exprs factors, const std::vector<std::string>& names);

  ///     for i in n: S(i)   ->   for o in ceil(n / f): for r in capacity:
  ///                               if r < min(f, n - o * f): S(o * f + r)
  /// Splits by a factor of at most `capacity`, and gives the inner loop that constant extent.
  std::pair<ir::VarRef, ir::VarRef> split_within(const ir::VarRef& loop, const ir::Expr& factor,
                                                 int64_t capacity);

  ///     for i in n: for j in m: S(i, j)   ->   for f in n * m: S(f // m, f % m)
  ir::VarRef fuse(const ir::Vars& loops, const std::string& name = "");

  ///     for i: for j: for k: S   ->   for k: for j: for i: S      given {k, i}
  /// Puts the loops in this order, among the positions that they hold.
  void reorder(const ir::Vars& loops);

  ///     for i: S   ->   parallel for i: S
  /// Makes a loop parallel, vectorized or unrolled.
  void set_mode(const ir::VarRef& loop, ir::LoopKind mode);

  ///     for i: S   ->   for i as threadIdx.x: S
  /// Binds a loop to a GPU's thread axis or to a virtual thread, such as "blockIdx.x" or "vthread".
  void bind(const ir::VarRef& loop, const std::string& thread);

  ///     S   ->   for u in 1: S
  /// S is a loop or a block. Returns u.
  ir::VarRef add_unit_loop(const Place& place);

  /// Sets an attribute of a loop or a block, or removes it if `value` is null. The block "root"
  /// stands for the function.
  void annotate(const Place& place, const std::string& key, const ir::NodeRef& value);

  ///     L   ->   if c0: L  elif c1: L  else: L
  /// Each copy is later simplified under its own condition.
  void specialize(const ir::VarRef& loop, const ir::Exprs& conditions);

  /// Moves a last, partial tile of a split loop back, so that it is whole and overlaps the one
  /// before it. `loop` is the inner loop of n iterations, `first` its tile's first point, and `end`
  /// the extent that was split. The overlap runs twice, so the body must not read what it writes.
  ///
  ///     for l in n:                   if first + n <= end: for l in n: S(first + l)
  ///       if first + l < end:    ->   elif n <= end: for l in n: S(end - n + l)
  ///         S(first + l)              else: the loop as it was
  void shift_inwards(const ir::VarRef& loop, const ir::Expr& first, const ir::Expr& end);

  // buffers.cpp. These add blocks, and need nothing but loops between `at` and `block`.

  ///     for at: for j: S(value(at, j))   ->   for at: for j: P[at, j] = value(at, j)
  ///                                           for at: for j: S(P[at, j])
  /// P has a dimension for each of those loops that `value` uses, in the order of the nest, except
  /// that `last`, unless null, comes last. Returns the block that fills P.
  std::string stage(const std::string& block, const ir::Expr& value, const ir::VarRef& at,
                    const std::string& scope, const ir::VarRef& last = nullptr);

  ///     for at: for j: C[j] += v(at, j)   ->   for at: for j: R[j] += v(at, j)
  ///                                            for j: C[j] += R[j]
  /// R has a dimension for each spatial loop from `at` on, and for each reduction loop in `kept`.
  /// The first nest keeps the name `block`. Returns the block of the second.
  std::string accumulate(const std::string& block, const ir::VarRef& at, const std::string& scope,
                         const ir::Vars& kept = {});

  ///     for j: if j < n: P[j] = v(j)   ->   for j: P[j] = some value
  /// Removes the guards on `loop` from a block that writes only buffers that `stage` or
  /// `accumulate` made. Loads of the buffers `always_in_bounds` are safe at every value of the
  /// loop, and are left as they are.
  void pad(const std::string& block, const ir::VarRef& loop, Padding padding,
           const ir::Buffers& always_in_bounds = {});

  ///     P: (m, n)   ->   P: (m, n + count)
  /// Lengthens the rows of a buffer that `stage` or `accumulate` made, which avoids bank conflicts
  /// in shared memory. Nothing touches the new elements.
  void pad_lines(const ir::BufferRef& buffer, int64_t count);

  // inline.cpp

  ///     for i: C[i] = v(i)   ->   for i: C[i] = v(i); D[i] = g(C[i])
  /// `consumer` is a stage that reads the block's result only at its own point, and is run as
  /// each element is finished. Unless `keep_result`, the store to C is dropped where it can be.
  void fuse_consumer(const std::string& block, const Nest& consumer, bool keep_result);

  ///     for i: B[i] = v(i)
  ///     for j: C[j] = g(B[e(j)])   ->   for j: C[j] = g(v(e(j)))
  void compute_inline(const std::string& block);

  ///     for i: B[i] = v(i)
  ///     for i: C[i] = g(B[i])   ->   for i: C[i] = g(v(i))
  void reverse_compute_inline(const std::string& block);

  ///     for i: block: A[i] = u; B[i] = v   ->   for i: block_v0: A[i] = u
  ///                                                    block_v1: B[i] = v
  /// The block must have no init, and read none of its own results. Returns the new blocks.
  std::vector<std::string> separate_stores(const std::string& block);

  // attach.cpp. The block gets new loops, one for each axis.

  ///     for i: B[i] = v(i)                      for at:
  ///     for at: for j: S(B[at * 4 + j])   ->      for a in 4: B[at * 4 + a] = v(at * 4 + a)
  ///                                               for j: S(B[at * 4 + j])
  /// B is then allocated inside `at`. If it is shared memory, or `is_shared` says that it will be,
  /// the new loops cover what all the threads of a GPU block read.
  void compute_at(const std::string& block, const ir::VarRef& at, bool keep_unit_loops,
                  bool is_shared = false);

  ///     for at: for j: B[at * 4 + j] = v   ->   for at:
  ///     for i: C[i] = g(B[i])                     for j: B[at * 4 + j] = v
  ///                                               for a in 4: C[at * 4 + a] = g(B[at * 4 + a])
  /// Inside reduction loops of the producer, the block runs only in their last iteration.
  void reverse_compute_at(const std::string& block, const ir::VarRef& at, bool keep_unit_loops);

  // caches.cpp

  ///     for i: S(A[i])   ->   for a: A_scope[a] = A[a]
  ///                           for i: S(A_scope[i])
  /// Makes the blocks read a copy of `buffer`. Returns the block that fills the copy.
  std::string cache_read(const std::vector<std::string>& blocks, const ir::BufferRef& buffer,
                         const std::string& scope);

  ///     for i: C[i] = v   ->   for i: C_scope[i] = v
  ///                            for a: C[a] = C_scope[a]
  /// Makes the block write a copy of `buffer`, which is first filled from `buffer` unless the block
  /// provably sets each element before it uses it. Returns the block that copies back.
  std::string cache_write(const std::string& block, const ir::BufferRef& buffer,
                          const std::string& scope);

  /// Changes the memory scope of a temporary, for example to "shared" or "local".
  void set_scope(const ir::BufferRef& buffer, const std::string& scope);

  ///     for i: S(A[i, :])   ->   for i: prefetch(A[i + distance, :]); S(A[i, :])
  /// There is one prefetch for each cache line of the hull that an iteration accesses.
  void prefetch(const ir::VarRef& loop, const ir::BufferRef& buffer, const ir::Expr& distance);
  ///     for i: S   ->   for i: request; S
  /// `request` must do nothing but prefetch.
  void prefetch(const ir::VarRef& loop, const ir::Stmt& request);

  // reductions.cpp

  ///     for at: for k: C[at] += v   ->   for at: C[at] = 0
  ///                                      for at: for k: C[at] += v
  /// Returns the new block. The old one gets the suffix "_update", and its old name still finds it.
  std::string decompose_reduction(const std::string& block, const ir::VarRef& at);

  ///     for f: for k: C += v(f, k)   ->   for f: for k: R[f] += v(f, k)
  ///                                       for f: C += R[f]
  /// `position` is that of the new dimension among those of C. Returns the block of R.
  std::string rfactor(const ir::VarRef& loop, int64_t position);

  // layout.cpp

  ///     A: (n); S(A[i])   ->   A: (ceil(n / 4), 4); S(A[i // 4, i % 4])
  /// If `buffer` is a parameter that the function writes, the elements that the map does not reach
  /// are set to `padding`, unless that is null.
  void transform_layout(const ir::BufferRef& buffer, const IndexMap& map, const ir::Expr& padding);

  ///     for i in m: for j in n: S(i, j)   ->   for a in m * n: S(a // n, a % n)
  /// Gives a block the axes that `map` makes of its old ones, and a loop for each. The block must
  /// be alone in its loops.
  void transform_block_layout(const std::string& block, const IndexMap& map);

  // tensorize.cpp

  ///     for o: for loop: B   ->   for o: block B_o: for loop: B
  /// Wraps a loop in a new block, and returns that. If B also reduces over outer loops, its init
  /// moves to the new block where it can.
  std::string blockize(const ir::VarRef& loop);

  ///     for o: for i in 16: C[o * 16 + i] = g(A[o * 16 + i])
  ///       ->   for o: g16(&C[o * 16], &A[o * 16])
  /// Replaces a loop, or the loops inside a block, by an intrinsic that computes the same.
  void tensorize(const Place& place, const TensorIntrinsic& intrinsic);

  /// Replaces a loop by `code`, unchecked: the calling strategy must know that they compute the
  /// same. Asynchronous copies and warp-wide instructions have no serial meaning to match the loop
  /// against.
  void tensorize_with(const ir::VarRef& loop, const ir::Stmt& code);

 private:
  /// The facts about the variables that `name_size` has made.
  arith::Facts size_facts() const;
  /// Replaces a serial loop by the nested loops `digits`, and its variable by `position`. The body
  /// runs only where `guard` holds.
  void replace_by_digits(const ir::VarRef& loop, const Loops& digits, const ir::Expr& position,
                         const ir::Expr& guard);
  /// For reverse_compute_at: gives at least one iteration to each loop down to `at` in whose last
  /// iteration `block` will run.
  void ensure_last_iterations(const std::string& block, const ir::VarRef& at);
  void require_independent(std::string_view step, const ir::VarRef& loop) const;
  void require_order_free(const Loops& before, const Loops& after) const;

  ir::PrimFuncRef func_;  // Null in a strategy's schedule.
  ir::Buffers made_;      // The buffers that `stage` and `accumulate` have made.
};

/// Whether a stage stores one value at each point of its loops, so that it defines its buffer.
bool is_pointwise(const Nest& stage);

/// `s` with each load of a buffer in `producers` replaced by its pointwise stage's value.
ir::Stmt inline_loads(const ir::Stmt& s, const std::unordered_map<ir::BufferRef, Nest>& producers);

}  // namespace tenloom::schedule
