// Tensor intrinsics, and matching loops against them.
#pragma once

#include <string>
#include <unordered_map>

#include "arith/hull.h"

namespace tenloom::schedule {

/// Code that can replace a loop nest. All four functions have parameters of the same types.
struct TensorIntrinsic {
  std::string name;
  ir::PrimFuncRef description;  // Loops around one block.
  ir::PrimFuncRef body;         // The implementation. May be null if `reset` and `update` are set.
  /// For a description with an init, these optionally implement the init alone, and the reduction
  /// steps alone.
  ir::PrimFuncRef reset;
  ir::PrimFuncRef update;

  /// Throws unless the implementation is complete, and each part has the description's parameters.
  void check() const;
};

/// A loop nest around a block in normal form: one new loop, a *counter*, for each axis that varies.
struct Tile {
  ir::BlockRef block;
  ir::Loops counters;  // The spatial counters come first.
  ir::Stmt init;
  ir::Stmt body;
  ir::Exprs guards;   // The conditions under which the tile runs. They use no counter.
  ir::Expr is_first;  // The condition that the tile starts its reduction.

  /// `nest` is loops around one block. Throws unless they cover a box of its points.
  static Tile of(const ir::Stmt& nest, const std::string& subject, arith::Facts& facts);
  std::string text() const;
};

/// A match of an intrinsic with a tile: the buffer region or the value of each of its parameters.
class Match {
 public:
  /// Throws an error that prints both loop nests, unless the intrinsic describes the tile.
  Match(const TensorIntrinsic& intrinsic, const Tile& tile, const std::string& subject,
        arith::Facts& facts);

  bool describes_init() const { return describes_init_; }
  /// The body of one of the intrinsic's functions, rewritten to the tile's buffers. It starts by
  /// asserting each stride that the code assumes to be compact.
  ir::Stmt instantiate(const ir::PrimFunc& func) const;

 private:
  struct Placement {
    ir::BufferRef buffer;
    ir::Exprs origin;
  };
  using Placements = std::unordered_map<ir::BufferRef, Placement>;

  void require_disjoint(const std::string& subject, arith::Facts& facts) const;
  bool try_counters(const Tile& pattern, const Tile& tile, const ir::Loops& counters,
                    arith::Facts& facts);
  void unify(const ir::NodeRef& pattern, const ir::NodeRef& actual, const ir::Loops& counters);
  void place(const ir::BufferRef& own, const ir::Exprs& own_indices, const ir::BufferRef& buffer,
             const ir::Exprs& indices, const ir::Loops& counters);
  static ir::Stmt placed(const ir::Stmt& s, const Placements& placements,
                         const ir::Substitution& scalars);

  const TensorIntrinsic& intrinsic_;
  Placements placements_;
  ir::Substitution scalars_;
  bool describes_init_ = false;
};

}  // namespace tenloom::schedule
