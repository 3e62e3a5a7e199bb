// Blocks whose points can be computed apart from their loops, and so moved.
#pragma once

#include "arith/image.h"
#include "schedule/tree.h"

namespace tenloom::schedule {

/// What it takes for a consumer to run inside the statement that produces its input.
struct Following {
  ir::Stmts scope;       // The path to the outermost statement that holds the producer alone.
  Loops loops;           // From there down to the new place.
  ir::Buffers produced;  // What the consumer reads of all that is written at that place.
  arith::Image domain;   // The consumer's points.

  /// Those of the loops, such as a reduction's, whose later iterations may write an element again.
  Loops revisiting(const ir::BufferRef& buffer) const;
};

/// A block of which each spatial point has elements of its own. Its methods refuse `step` where
/// they cannot vouch for it.
class Definition {
 public:
  Definition(const Tree& tree, std::string_view step, const std::string& name);

  const ir::Block& block() const { return *path_.back().as<ir::Block>(); }
  const ir::Stmts& path() const { return path_; }
  const ir::Buffers& outputs() const { return outputs_; }
  /// The block in new loops over all of its axes, of which `points` are the spatial ones.
  const ir::Stmt& alone() const { return alone_; }
  const Loops& points() const { return points_; }

  ir::Substitution axes_for(const ir::Exprs& point) const;
  /// The point that writes an element.
  ir::Exprs point_at(const ir::BufferRef& output, const ir::Exprs& indices) const;
  ir::Substitution axes_at(const ir::BufferRef& output, const ir::Exprs& indices) const {
    return axes_for(point_at(output, indices));
  }

  /// For a block that alone defines temporaries: all other accesses to them.
  arith::Accesses readers() const;
  /// Its inputs must be in scope at the end of `later`, and unchanged since the start of `scope`'s
  /// statement that holds the block.
  void require_same_inputs(const ir::Stmts& scope, const ir::Stmts& later) const;
  /// For a new place inside the end of `place`, beside the buffers of `beside` unless that is null.
  void require_in_scope_at(const ir::Stmts& place, const ir::Allocate* beside = nullptr) const;
  /// Below its first `depth` statements, the path must hold no condition, binding or other block.
  void require_plain_below(const ir::Stmts& path, size_t depth) const;
  /// Its loops below the first `depth` statements must take each whole reduction in order.
  void require_whole_reduction(size_t depth) const;

  /// The block, with those of its guards that say which of its points exist moved into its body.
  ir::BlockRef self_contained(size_t depth) const;

  /// The condition that it writes an element of a temporary, given that the buffer has it.
  ir::Expr defines(const ir::BufferRef& output, const ir::Exprs& indices) const;

  /// For moving to the end of `place`, which comes before it.
  Following follow(const ir::Stmts& place) const;
  /// The producer must write all that the block reads of `buffer`. Outside the `exact` dimensions,
  /// subscripts are taken to be in bounds. Returns a write that does, in the last iteration of
  /// each revisiting loop, none of which may be empty.
  arith::Access require_covered(const Following& move, const ir::BufferRef& buffer,
                                const std::vector<bool>& exact) const;

 private:
  /// What its guards say of which points it has, in terms of its axes.
  ir::Expr exists(size_t depth) const;

  const Tree& tree_;
  std::string_view step_;
  ir::Stmts path_;
  ir::Buffers outputs_;
  Loops points_;
  ir::Stmt alone_;
  std::unordered_map<ir::BufferRef, arith::Image> images_;
};

/// How many statements two paths start with in common.
size_t shared_depth(const ir::Stmts& a, const ir::Stmts& b);

}  // namespace tenloom::schedule
