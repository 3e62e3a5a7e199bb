// Finding and replacing the parts of a scheduled statement.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

#include "runtime/text.h"
#include "schedule/nest.h"

namespace tenloom::schedule {

template <class... Parts>
[[noreturn]] void refuse(std::string_view step, const Parts&... parts) {
  fail(ErrorKind::kSchedule, step, ": ", parts...);
}

/// A loop by its variable, or a block by its name.
using Place = std::variant<ir::VarRef, std::string>;

/// A *path* is the statements from the root down to one of them.
class Tree {
 public:
  explicit Tree(ir::Stmt root) : root_(std::move(root)) {}

  const ir::Stmt& root() const { return root_; }
  ir::Stmts path_to(const Place& place) const;
  /// Empty for a parameter.
  ir::Stmts path_to_allocation(const ir::BufferRef& buffer) const;
  Ref<const ir::For> find_loop(const ir::VarRef& loop) const {
    return path_to(loop).back().as<ir::For>();
  }
  ir::BlockRef find_block(const std::string& block) const {
    return path_to(block).back().as<ir::Block>();
  }
  Nest nest(const std::string& block) const;
  ir::Expr extent(const ir::VarRef& loop) const { return find_loop(loop)->extent; }

  /// Those around a block, within the next block further out.
  ir::Vars loops_around(const std::string& block) const;
  /// The outermost blocks inside a place, or inside the function for the block "root".
  std::vector<std::string> blocks_in(const Place& place) const;
  /// The blocks of the same level that come earlier and write what it reads, and the reverse.
  std::vector<std::string> producers_of(const std::string& block) const;
  std::vector<std::string> consumers_of(const std::string& block) const;
  /// In order of appearance. A block with an init does not count as reading its results.
  ir::Buffers inputs_of(const std::string& block) const;
  /// The first block that reduces over the loop, or null.
  ir::BlockRef block_reducing(const ir::VarRef& loop) const;

  /// Such as "loop 'i' of block 'C'".
  std::string describe(const ir::VarRef& loop) const;

 protected:
  /// The block's nest, and the statement of the loops from `at` on, which hold nothing else.
  std::pair<Nest, ir::Stmt> perfect_nest(std::string_view step, const std::string& block,
                                         const ir::VarRef& at) const;
  std::string unused_block_name(const std::string& wanted) const;
  /// `s` with names for its blocks that differ from each other and from `taken`, which gains them.
  static ir::Stmt with_distinct_names(const ir::Stmt& s, std::unordered_set<std::string>& taken);
  /// Refuses an expression of the user's with a variable that is unknown at the end of `path`.
  void require_in_scope(std::string_view step, const ir::Expr& e, const ir::Stmts& path,
                        const ir::Vars& more = {}) const;

  void replace(const ir::Stmt& target, const ir::Stmt& replacement);
  /// Also allocates `buffers` for the innermost body that holds the end of `path`.
  void replace(const ir::Stmts& path, const ir::Stmt& replacement, const ir::Buffers& buffers);
  /// The loops that held nothing else go too.
  void remove(const std::string& block) { replace(path_to(block).back(), ir::make<ir::Seq>()); }
  /// Takes the buffers out of their allocations.
  void release(const ir::Buffers& buffers);

  std::vector<ir::NodeRef> parameters_;                   // With the sizes.
  std::unordered_map<std::string, std::string> renamed_;  // Blocks, by their former names.

 private:
  std::vector<std::string> neighbours_of(const std::string& block, bool earlier) const;

  ir::Stmt root_;
};

/// The loops on a path, its end included.
Loops loops_on(std::span<const ir::Stmt> path);
/// What is known where the end of a path stands, and inside it.
arith::Facts facts_at(const ir::Stmts& path);
arith::Facts facts_inside(const ir::Stmts& path);
/// The parts of `condition` that the facts leave open.
ir::Expr unproven(const ir::Expr& condition, arith::Facts& facts);
/// `s` with `replacement` for `target`. A loop that this leaves empty goes.
ir::Stmt replaced(const ir::Stmt& s, const ir::Stmt& target, const ir::Stmt& replacement);
/// Whether the statements only repeat and group what they hold.
bool are_plain(std::span<const ir::Stmt> path);

}  // namespace tenloom::schedule
