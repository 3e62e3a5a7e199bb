// Blocks in terms of the loops around them, which is how primitives and strategies see them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "arith/facts.h"
#include "ir/build.h"
#include "ir/nodes.h"

namespace tenloom::schedule {

using ir::Loop;
using ir::Loops;

/// A block whose axes have been replaced by their bindings.
struct Nest {
  std::string name;
  Loops loops;         // All that enclose the block, outermost first.
  ir::Vars reduction;  // Those of the loops that step through its reduction.
  ir::Exprs guards;    // The conjuncts of its predicate.
  ir::Stmt init;
  ir::Stmt body;

  static Nest open(Loops loops, const ir::Block& block);
  /// For a statement that is nothing but serial loops around one block, each bound to an axis.
  static std::optional<Nest> of_stage(const ir::Stmt& stage);

  /// A block with an axis for each loop that it uses.
  ir::BlockRef close() const;
  /// That block inside the loops from position `first` on.
  ir::Stmt to_stmt(size_t first = 0) const;

  /// All of it with no block, for a look at what it uses. Extents may read data too.
  ir::Stmt code() const { return ir::wrap(loops, ir::sequence({init, body})); }

  bool reduces(const ir::VarRef& loop) const;
  Loops spatial_loops() const;
  Loops reduction_loops() const;
  /// The variables of the innermost loops, outermost first.
  ir::Vars last_loops(ptrdiff_t count) const {
    return ir::vars_of({loops.end() - count, loops.end()});
  }
  size_t position(const ir::VarRef& loop) const;
  const ir::Expr& extent(const ir::VarRef& loop) const { return loops[position(loop)].extent; }
  /// Whether no extent depends on a loop or on data.
  bool is_rectangular() const;
  /// Whether any loop's extent depends on this one.
  bool sets_a_range(const ir::VarRef& loop) const;
  /// The ranges of the loops.
  arith::Facts facts() const;

  /// Gives the loops from position `first` on new variables, so that the nest can stand beside
  /// the one that it was copied from.
  void renew_loops(size_t first);
};

}  // namespace tenloom::schedule
