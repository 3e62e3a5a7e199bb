// The legality checks for moving or inlining a block, whose points must then be computed in new
// loops.
#pragma once

#include "arith/image.h"
#include "schedule/tree.h"

namespace tenloom::schedule {

/// What is needed to move a consumer into the statement that produces its input.
struct ConsumerMove {
  /// The path to the outermost statement with the producer but not the consumer.
  ir::Stmts scope;
  Loops loops;           // The loops from there down to the consumer's new place.
  ir::Buffers produced;  // The buffers that are written at that place and that the consumer reads.
  arith::Image domain;   // The consumer's points.

  /// Those of `loops` whose later iterations may write an element of `buffer` again, as reduction
  /// loops do.
  Loops revisiting(const ir::BufferRef& buffer) const;
};

/// A block in which no two spatial points touch the same element of an output, so that any point
/// can be computed by itself. Where a check fails, it throws a ScheduleError for the primitive
/// `step`.
class Definition {
 public:
  Definition(const Tree& tree, std::string_view step, const std::string& name);

  const ir::Block& block() const { return *path_.back().as<ir::Block>(); }
  const ir::Stmts& path() const { return path_; }
  const ir::Buffers& outputs() const { return outputs_; }
  /// The block in new loops over all of its axes, of which `points` are the spatial ones.
  const ir::Stmt& standalone() const { return standalone_; }
  const Loops& points() const { return points_; }

  /// Maps the block's spatial axes to the coordinates of `point`.
  ir::Substitution axes_for(const ir::Exprs& point) const;
  /// The spatial point that writes the element of `output` at `indices`.
  ir::Exprs point_at(const ir::BufferRef& output, const ir::Exprs& indices) const;
  ir::Substitution axes_at(const ir::BufferRef& output, const ir::Exprs& indices) const {
    return axes_for(point_at(output, indices));
  }

  /// All accesses to the block's outputs from outside it. The outputs must be temporaries that only
  /// this block writes.
  arith::Accesses readers() const;
  /// Requires that the block's inputs are in scope at the end of `later`, and that nothing writes
  /// them between the block and there, within one execution of the last statement of `scope`.
  void require_same_inputs(const ir::Stmts& scope, const ir::Stmts& later) const;
  /// Requires that all that the block uses is in scope inside the end of `place`. The buffers of
  /// `beside`, unless that is null, count as in scope there.
  void require_in_scope_at(const ir::Stmts& place, const ir::Allocate* beside = nullptr) const;
  /// Requires that below its first `depth` statements, `path` passes through no condition, binding
  /// or other block.
  void require_only_loops_below(const ir::Stmts& path, size_t depth) const;
  /// Requires that the block's loops below the first `depth` statements run each reduction whole,
  /// and in order unless its reducer is commutative.
  void require_whole_reduction(size_t depth) const;

  /// The block with its `domain_condition` moved into its body, so that it can run in any new
  /// loops.
  ir::BlockRef self_contained(size_t depth) const;

  /// The condition that the block writes the element at `indices` of a temporary, assuming that
  /// those are in bounds.
  ir::Expr defines(const ir::BufferRef& output, const ir::Exprs& indices) const;

  /// Checks that the block can move to the end of `place`, which comes before it.
  ConsumerMove follow(const ir::Stmts& place) const;
  /// Requires that the producer writes all that the block reads of `buffer`. Subscripts are assumed
  /// to be in bounds, except in the dimensions that `exact` marks. Returns the covering write,
  /// taken in the last iteration of each revisiting loop, none of which may be empty.
  arith::Access require_covered(const ConsumerMove& move, const ir::BufferRef& buffer,
                                const std::vector<bool>& exact) const;

 private:
  /// The condition, in terms of the block's axes, that its guards let a spatial point run.
  ir::Expr domain_condition(size_t depth) const;

  const Tree& tree_;
  std::string_view step_;
  ir::Stmts path_;
  ir::Buffers outputs_;
  Loops points_;
  ir::Stmt standalone_;
  std::unordered_map<ir::BufferRef, arith::Image> images_;
};

/// How many statements two paths start with in common.
size_t shared_depth(const ir::Stmts& a, const ir::Stmts& b);

}  // namespace tenloom::schedule
