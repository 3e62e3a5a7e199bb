// Finding and replacing the parts of a scheduled statement.
#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

#include "runtime/text.h"
#include "schedule/nest.h"

namespace tenloom::schedule {

/// Throws the ScheduleError with which the primitive `step` rejects its arguments.
template <class... Parts>
[[noreturn]] void refuse(std::string_view step, const Parts&... parts) {
  fail(ErrorKind::kSchedule, step, ": ", parts...);
}

/// A loop by its variable, or a block by its name.
using Place = std::variant<ir::VarRef, std::string>;

/// A statement under scheduling. A *path* lists the statements from its root down to one of them.
class Tree {
 public:
  explicit Tree(ir::Stmt root) : root_(std::move(root)) {}

  const ir::Stmt& root() const { return root_; }
  ir::Stmts path_to(const Place& place) const;
  /// The path to the Allocate of `buffer`. It is empty for a parameter.
  ir::Stmts path_to_allocation(const ir::BufferRef& buffer) const;
  Ref<const ir::For> find_loop(const ir::VarRef& loop) const {
    return path_to(loop).back().as<ir::For>();
  }
  ir::BlockRef find_block(const std::string& block) const {
    return path_to(block).back().as<ir::Block>();
  }
  Nest nest(const std::string& block) const;
  ir::Expr extent(const ir::VarRef& loop) const { return find_loop(loop)->extent; }

  /// The loops around a block, up to the enclosing block.
  ir::Vars loops_around(const std::string& block) const;
  /// The outermost blocks inside a place, or inside the function for the block "root".
  std::vector<std::string> blocks_in(const Place& place) const;
  /// The sibling blocks that come earlier and write what `block` uses, and those that come later
  /// and use what it writes.
  std::vector<std::string> producers_of(const std::string& block) const;
  std::vector<std::string> consumers_of(const std::string& block) const;
  /// The buffers that a block reads, in order of appearance. A block with an init does not count as
  /// reading its results.
  ir::Buffers inputs_of(const std::string& block) const;
  /// The first block that reduces over the loop, or null.
  ir::BlockRef block_reducing(const ir::VarRef& loop) const;

  /// The loop as error messages name it, such as "loop 'i' of block 'C'".
  std::string describe(const ir::VarRef& loop) const;

 protected:
  /// The block's nest, and the For of `at`. Refuses `step` unless the loops from `at` on are
  /// perfectly nested around the block.
  std::pair<Nest, ir::Stmt> perfect_nest(std::string_view step, const std::string& block,
                                         const ir::VarRef& at) const;
  std::string unused_block_name(const std::string& wanted) const;
  /// `s` with names for its blocks that differ from each other and from `taken`, which gains them.
  static ir::Stmt with_distinct_names(const ir::Stmt& s, std::unordered_set<std::string>& taken);
  /// Refuses `step` if `e` uses a variable or buffer that is neither in scope at the end of `path`
  /// nor in `more`.
  void require_in_scope(std::string_view step, const ir::Expr& e, const ir::Stmts& path,
                        const ir::Vars& more = {}) const;

  void replace(const ir::Stmt& target, const ir::Stmt& replacement);
  /// Replaces the end of `path`, and allocates `buffers` for the innermost body that holds it.
  void replace(const ir::Stmts& path, const ir::Stmt& replacement, const ir::Buffers& buffers);
  /// Removes a block, and the loops that held nothing else.
  void remove(const std::string& block) { replace(path_to(block).back(), ir::make<ir::Seq>()); }
  /// Takes the buffers out of their allocations.
  void release(const ir::Buffers& buffers);

  std::vector<ir::NodeRef> parameters_;                   // The function's parameters and sizes.
  std::unordered_map<std::string, std::string> renamed_;  // From blocks' old names to their new.

 private:
  ir::Stmt root_;
};

/// The first `depth` statements of a path.
ir::Stmts path_prefix(const ir::Stmts& path, size_t depth);
/// The part of a path below the innermost block that encloses its end, or all of it if none does.
std::span<const ir::Stmt> below_enclosing_block(const ir::Stmts& path);
/// The loops on a path, its end included.
Loops loops_on(std::span<const ir::Stmt> path);
/// The facts that hold at the last statement of a path, and inside that statement.
arith::Facts facts_at(const ir::Stmts& path);
arith::Facts facts_inside(const ir::Stmts& path);
/// The conjuncts of `condition` that the facts do not prove, simplified.
ir::Expr unproven(const ir::Expr& condition, arith::Facts& facts);
/// `s` with `replacement` for `target`. A loop that this leaves empty is removed.
ir::Stmt replaced(const ir::Stmt& s, const ir::Stmt& target, const ir::Stmt& replacement);
/// Whether each statement is a For, a Seq or an Allocate, and so not a condition, binding or block.
bool are_only_loops_and_scopes(std::span<const ir::Stmt> path);

}  // namespace tenloom::schedule
