// Cuts some axes into pieces, and collects stages that each access only their own piece, so that
// one thread can run them all on it.
//
//     for c: S[c] = ...                parallel piece:
//     for c: total += g(S[c])    ->      for c in piece: S[c] = ...
//                                        for c in piece: partials[piece] += g(S[c])
//                                      for piece: total += partials[piece]
#pragma once

#include <optional>
#include <unordered_map>

#include "schedule/nest.h"

namespace tenloom::autoschedule {

class Pieces {
 public:
  struct Member {
    schedule::Nest stage;
    ir::Vars along;  // The stage's loop for each of the axes that are cut.
    /// If the stage reduces over any of those axes, the partial result of each piece.
    ir::BufferRef partials = nullptr;
  };

  /// A piece has `length` iterations of the last axis, and one of each of the others.
  Pieces(const ir::Loops& axes, int64_t length);

  /// The parallel loops over the pieces.
  const ir::Loops& loops() const { return loops_; }
  /// The buffers of which each piece writes its own part.
  const ir::Buffers& results() const { return results_; }

  /// Adds a map whose leading loops are the axes.
  Member add_map(const schedule::Nest& map);
  /// Adds the stage if it reads the members' buffers about once, reads only its own piece of their
  /// results, and needs few partial results.
  std::optional<Member> try_add(const schedule::Nest& stage);

  /// Shrinks a result to a buffer of one piece, which is returned.
  ir::BufferRef make_private(const ir::BufferRef& result);
  /// The member's stage, restricted to the current piece of `loops()`.
  schedule::Nest within_piece(const Member& member) const;
  /// The stage that combines a member's partial results.
  schedule::Nest total_of(const Member& member) const;

 private:
  /// The stage's loops that subscript the buffer along the cut axes. Empty unless each such
  /// subscript is a different loop that covers its whole axis.
  ir::Vars loops_along(const schedule::Nest& stage, const ir::BufferRef& buffer,
                       const ir::Exprs& indices) const;
  /// The loops over pieces whose axes the member reduces over.
  ir::Loops reduced_by(const Member& member) const;
  void record(const Member& member);

  ir::Exprs extents_;  // The extent of each axis that is cut.
  ir::Exprs lengths_;  // The extent of a piece along each.
  ir::Loops loops_;
  ir::Buffers results_;
  /// Which dimensions are the axes, for each buffer that a member uses along all of them.
  std::unordered_map<ir::BufferRef, std::vector<size_t>> dimensions_;
  std::unordered_map<ir::BufferRef, ir::BufferRef> private_;
};

}  // namespace tenloom::autoschedule
