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
  Loops loops;         // The loops that enclose the block, outermost first.
  ir::Vars reduction;  // The variables of its reduction loops.
  ir::Exprs guards;    // The conjuncts of its predicate.
  ir::Stmt init;
  ir::Stmt body;

  static Nest open(Loops loops, const ir::Block& block);
  /// The nest of a *stage*: serial loops around one block with no predicate, with each loop bound
  /// to an axis. Any other statement gives nullopt.
  static std::optional<Nest> of_stage(const ir::Stmt& stage);

  /// The inverse of `open`: a block with an axis for each loop that it uses or reduces over.
  ir::BlockRef close() const;
  /// The block that `close` gives, inside the loops from position `first` on.
  ir::Stmt to_stmt(size_t first = 0) const;

  /// The loops, init and body without a block, for finding what they use. The loops are included
  /// because their extents may read data too.
  ir::Stmt code() const { return ir::wrap(loops, ir::sequence({init, body})); }

  bool reduces(const ir::VarRef& loop) const;
  Loops spatial_loops() const;
  Loops reduction_loops() const;
  /// The variables of the innermost loops, outermost first.
  ir::Vars innermost_loops(ptrdiff_t count) const {
    return ir::vars_of({loops.end() - count, loops.end()});
  }
  size_t position(const ir::VarRef& loop) const;
  const ir::Expr& extent(const ir::VarRef& loop) const { return loops[position(loop)].extent; }
  /// Whether no extent depends on a loop or on data.
  bool is_rectangular() const;
  /// Whether the extent of any loop depends on `loop`.
  bool bounds_another_loop(const ir::VarRef& loop) const;
  /// The facts that each loop's variable is within its range.
  arith::Facts facts() const;

  /// Gives the loops from position `first` on new variables, so that the nest can stand beside
  /// the one that it was copied from.
  void renew_loops(size_t first);
};

}  // namespace tenloom::schedule
