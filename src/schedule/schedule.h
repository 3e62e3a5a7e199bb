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

/// How Schedule::pad fills the points that a guard kept out.
enum class Padding : uint8_t {
  kRepeatLast,  // As the last valid point.
  kZeroLoads,   // As if every load gave zero.
};

/// A function from `from` to `to`, in indices.
struct IndexMap {
  ir::Vars from;
  ir::Exprs to;
};

/// Loops are named by their variables, and blocks by their names.
class Schedule : public Tree {
 public:
  /// For a strategy, which answers for the independence of the iterations that it moves.
  explicit Schedule(ir::Stmt root) : Tree(std::move(root)) {}
  /// For a user. Blocks that share a name get different ones.
  explicit Schedule(const ir::PrimFuncRef& func);

  /// The function as it now stands.
  ir::PrimFuncRef function() const;

  // loops.cpp

  /// A variable that holds `size` throughout, which keeps the subscripts of a split by it small.
  /// A constant is returned as it is.
  ir::Expr name_size(const std::string& name, const ir::Expr& size);

  ///     for i in n: S(i)   ->   for o in ceil(n / f): for r in f: if o * f + r < n: S(o * f + r)
  /// Returns (o, r). With `never_empty`, o has an iteration even if n is zero.
  std::pair<ir::VarRef, ir::VarRef> split(const ir::VarRef& loop, const ir::Expr& factor,
                                          bool never_empty = false);

  /// One loop for each factor, outermost first. One factor may be null, for what the rest leave.
  ir::Vars split(const ir::VarRef& loop, ir::Exprs factors, const std::vector<std::string>& names);

  /// As `split`, by a factor that is known only to be at most `capacity`, which r then counts to.
  std::pair<ir::VarRef, ir::VarRef> split_within(const ir::VarRef& loop, const ir::Expr& factor,
                                                 int64_t capacity);

  ///     for i in n: for j in m: S(i, j)   ->   for f in n * m: S(f // m, f % m)
  ir::VarRef fuse(const ir::Vars& loops, const std::string& name = "");

  /// Puts the loops in this order, among the positions that they hold.
  void reorder(const ir::Vars& loops);

  /// Makes a loop parallel, vectorized or unrolled.
  void set_mode(const ir::VarRef& loop, ir::LoopKind mode);

  /// Gives a loop to a GPU's thread or to a virtual one, such as "blockIdx.x" or "vthread".
  void bind(const ir::VarRef& loop, const std::string& thread);

  /// Puts a loop of one iteration around a loop or a block.
  ir::VarRef add_unit_loop(const Place& place);

  /// A null value removes the attribute. The block "root" stands for the function.
  void annotate(const Place& place, const std::string& key, const ir::NodeRef& value);

  ///     L   ->   if c0: L  elif c1: L  else: L
  /// Each copy is later simplified under its own condition.
  void specialize(const ir::VarRef& loop, const ir::Exprs& conditions);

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
  /// `block` goes on naming the first nest. Returns the second.
  std::string accumulate(const std::string& block, const ir::VarRef& at, const std::string& scope,
                         const ir::Vars& kept = {});

  ///     for j: if j < n: P[j] = v(j)   ->   for j: P[j] = some value
  /// For a block that writes only a buffer that `stage` or `accumulate` made.
  /// Each of `roomy` may be read at every value of the loop.
  void pad(const std::string& block, const ir::VarRef& loop, Padding padding,
           const ir::Buffers& roomy = {});

  ///     P: (m, n)   ->   P: (m, n + count)
  /// For a buffer that `stage` or `accumulate` made. Nothing touches the new elements.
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

  /// Makes a block of each statement of a block that reads none of its own results.
  std::vector<std::string> separate_stores(const std::string& block);

  // attach.cpp. The block gets new loops, one for each axis.

  ///     for i: B[i] = v(i)                      for at:
  ///     for at: for j: S(B[at * 4 + j])   ->      for a in 4: B[at * 4 + a] = v(at * 4 + a)
  ///                                               for j: S(B[at * 4 + j])
  /// B is then allocated inside `at`. If it is shared memory, or `is_shared` says that it will be,
  /// it gets what all the threads of a block need.
  void compute_at(const std::string& block, const ir::VarRef& at, bool keep_unit_loops,
                  bool is_shared = false);

  ///     for at: for j: B[at * 4 + j] = v   ->   for at:
  ///     for i: C[i] = g(B[i])                     for j: B[at * 4 + j] = v
  ///                                               for a in 4: C[at * 4 + a] = g(B[at * 4 + a])
  /// Under the loops of the producer's reduction, it runs in their last iteration.
  void reverse_compute_at(const std::string& block, const ir::VarRef& at, bool keep_unit_loops);

  // caches.cpp

  /// The blocks read a copy of `buffer`. Returns the block that makes it.
  std::string cache_read(const std::vector<std::string>& blocks, const ir::BufferRef& buffer,
                         const std::string& scope);

  /// The block writes a copy of `buffer`. Returns the block that copies that back.
  std::string cache_write(const std::string& block, const ir::BufferRef& buffer,
                          const std::string& scope);

  void set_scope(const ir::BufferRef& buffer, const std::string& scope);

  /// Each iteration first asks for what the one `distance` later reads of `buffer`.
  void prefetch(const ir::VarRef& loop, const ir::BufferRef& buffer, const ir::Expr& distance);
  /// Each iteration first makes `request`, which is a prefetch.
  void prefetch(const ir::VarRef& loop, const ir::Stmt& request);

  // reductions.cpp

  ///     for at: for k: C[at] += v   ->   for at: C[at] = 0
  ///                                      for at: for k: C[at] += v
  /// Returns the new block. The old one gets the suffix "_update", and still answers to its name.
  std::string decompose_reduction(const std::string& block, const ir::VarRef& at);

  ///     for f: for k: C += v(f, k)   ->   for f: for k: R[f] += v(f, k)
  ///                                       for f: C += R[f]
  /// `position` is that of the new dimension among those of C. Returns the block of R.
  std::string rfactor(const ir::VarRef& loop, int64_t position);

  // layout.cpp

  /// Unless null, `padding` is what a written buffer gets where no element goes.
  void transform_layout(const ir::BufferRef& buffer, const IndexMap& map, const ir::Expr& padding);

  /// Gives a block that has its loops to itself new axes, and a loop for each.
  void transform_block_layout(const std::string& block, const IndexMap& map);

  // tensorize.cpp

  /// Makes a block of a loop and all inside it, and returns that.
  std::string blockize(const ir::VarRef& loop);

  /// Replaces a loop, or the loops inside a block, by an intrinsic that computes the same.
  void tensorize(const Place& place, const TensorIntrinsic& intrinsic);

  /// For a strategy, which answers for `code` computing what the loop did. Copies in flight and the
  /// instructions of a whole warp have no serial meaning to match it with.
  void tensorize_with(const ir::VarRef& loop, const ir::Stmt& code);

 private:
  /// What is known of the named sizes.
  arith::Facts size_facts() const;
  /// Replaces a serial loop by `digits`, whose `position` counts its iterations where `guard`
  /// holds.
  void replace_by_digits(const ir::VarRef& loop, const Loops& digits, const ir::Expr& position,
                         const ir::Expr& guard);
  /// Makes sure that the loops around `at` that finish the input of `block` are never empty.
  void give_last_iterations(const std::string& block, const ir::VarRef& at);
  void require_independent(std::string_view step, const ir::VarRef& loop) const;
  void require_order_free(const Loops& before, const Loops& after) const;

  ir::PrimFuncRef func_;  // Null for a strategy.
  ir::Buffers made_;      // By stage and accumulate.
};

/// Whether a stage stores one value at each point of its loops, so that it defines its buffer.
bool is_pointwise(const Nest& stage);

/// `s` with each load of a buffer in `producers` replaced by its pointwise stage's value.
ir::Stmt inline_loads(const ir::Stmt& s, const std::unordered_map<ir::BufferRef, Nest>& producers);

}  // namespace tenloom::schedule
