// Checked rewrites of loops and blocks. Each keeps what the statement computes, up to the order of
// a reduction, or else throws a ScheduleError that names the loop or block and the remedy.
#pragma once

#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/nodes.h"
#include "runtime/text.h"
#include "schedule/nest.h"

namespace tenloom::schedule {

/// How Schedule::pad fills the points that a guard kept out.
enum class Padding : uint8_t {
  kRepeatLast,  // As the last valid point.
  kZeroLoads,   // As if every load gave zero.
};

/// Loops are named by their variables, and blocks by their names.
class Schedule {
 public:
  explicit Schedule(ir::Stmt root) : root_(std::move(root)) {}

  const ir::Stmt& root() const { return root_; }
  Nest nest(const std::string& block) const;
  ir::Expr extent(const ir::VarRef& loop) const { return find_loop(loop)->extent; }

  // loops.cpp

  /// A variable that holds `size` throughout, which keeps the subscripts of a split by it small.
  /// A constant is returned as it is.
  ir::Expr name_size(const std::string& name, const ir::Expr& size);

  ///     for i in n: S(i)   ->   for o in ceil(n / f): for r in f: if o * f + r < n: S(o * f + r)
  /// Returns (o, r). With `never_empty`, o has an iteration even if n is zero.
  std::pair<ir::VarRef, ir::VarRef> split(const ir::VarRef& loop, const ir::Expr& factor,
                                          bool never_empty = false);

  /// As `split`, by a factor that is known only to be at most `capacity`, which r then counts to.
  std::pair<ir::VarRef, ir::VarRef> split_within(const ir::VarRef& loop, const ir::Expr& factor,
                                                 int64_t capacity);

  ///     for i in n: for j in m: S(i, j)   ->   for f in n * m: S(f // m, f % m)
  ir::VarRef fuse(const ir::Vars& loops);

  /// Puts the loops in this order, among the positions that they hold.
  void reorder(const ir::Vars& loops);

  /// Makes a loop parallel, vectorized or unrolled.
  void set_mode(const ir::VarRef& loop, ir::LoopKind mode);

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
  void pad(const std::string& block, const ir::VarRef& loop, Padding padding);

  // inline.cpp

  ///     for i: C[i] = v(i)   ->   for i: C[i] = v(i); D[i] = g(C[i])
  /// `consumer` is a stage that reads the block's result only at its own point, and is run as
  /// each element is finished. Unless `keep_result`, the store to C is dropped where it can be.
  void fuse_consumer(const std::string& block, const Nest& consumer, bool keep_result);

 private:
  template <class... Parts>
  [[noreturn]] static void refuse(std::string_view step, const Parts&... parts) {
    fail(ErrorKind::kSchedule, step, ": ", parts...);
  }

  /// What is known of the named sizes.
  arith::Facts size_facts() const;
  Ref<const ir::For> find_loop(const ir::VarRef& loop) const;
  /// The statements from the root down to a block.
  ir::Stmts path_to(const std::string& block) const;
  /// The block's nest, and the statement of the loops from `at` on, which hold nothing else.
  std::pair<Nest, ir::Stmt> perfect_nest(std::string_view step, const std::string& block,
                                         const ir::VarRef& at) const;
  std::vector<Nest> nests_under(const ir::Stmt& scope) const;
  std::string unused_block_name(const std::string& wanted) const;
  void replace(const ir::Stmt& target, const ir::Stmt& replacement);

  ir::Stmt root_;
  ir::Buffers made_;  // By stage and accumulate.
};

/// Whether a stage stores one value at each point of its loops, so that it defines its buffer.
bool is_pointwise(const Nest& stage);

/// `s` with each load of a buffer in `producers` replaced by its pointwise stage's value.
ir::Stmt inline_loads(const ir::Stmt& s, const std::unordered_map<ir::BufferRef, Nest>& producers);

}  // namespace tenloom::schedule
