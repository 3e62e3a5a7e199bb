// Stages that keep to the same pieces of some axes, so that one thread can run them all on a piece.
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
    ir::Vars along;  // Its loops over the axes.
    /// For a stage that reduces over any of those: each piece's share of its result.
    ir::BufferRef partials = nullptr;
  };

  /// A piece has `length` iterations of the last axis, and one of each of the others.
  Pieces(const ir::Loops& axes, int64_t length);

  /// The parallel loops over the pieces.
  const ir::Loops& loops() const { return loops_; }
  /// The buffers of which each piece writes its own part.
  const ir::Buffers& results() const { return results_; }

  /// For a map whose leading loops are the axes.
  Member add_map(const schedule::Nest& map);
  /// Nothing unless the stage reads about once what the members have used, keeps to one piece of
  /// their results, and leaves few partial results.
  std::optional<Member> try_add(const schedule::Nest& stage);

  /// Each piece gets a buffer for its own part of this result, which is returned.
  ir::BufferRef make_private(const ir::BufferRef& result);
  /// The member's work in the piece that `loops` have come to.
  schedule::Nest within_piece(const Member& member) const;
  /// The stage that combines a member's partial results.
  schedule::Nest total_of(const Member& member) const;

 private:
  /// The stage's loops that subscript the buffer's axes. Empty unless each is one whole loop.
  ir::Vars loops_along(const schedule::Nest& stage, const ir::BufferRef& buffer,
                       const ir::Exprs& indices) const;
  /// Those of `loops` whose axes the member reduces over.
  ir::Loops reduced_by(const Member& member) const;
  void record(const Member& member);

  ir::Exprs extents_;  // Of the axes.
  ir::Exprs lengths_;  // Of a piece.
  ir::Loops loops_;
  ir::Buffers results_;
  /// Which dimensions are the axes, for each buffer that a member uses along all of them.
  std::unordered_map<ir::BufferRef, std::vector<size_t>> dimensions_;
  std::unordered_map<ir::BufferRef, ir::BufferRef> private_;
};

}  // namespace tenloom::autoschedule
