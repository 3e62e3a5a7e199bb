// Tensor intrinsics, and matching loops against them.
#pragma once

#include <string>
#include <unordered_map>

#include "arith/hull.h"

namespace tenloom::schedule {

/// Code that stands for a nest of loops. All four functions have alike parameters.
struct TensorIntrinsic {
  std::string name;
  ir::PrimFuncRef description;  // Loops around one block.
  ir::PrimFuncRef body;         // Does all of that. It may be null beside the other two.
  /// Null, or for a description with an init: the init alone, and the steps alone.
  ir::PrimFuncRef reset;
  ir::PrimFuncRef update;

  /// Throws unless the parts are enough, and have the description's parameters.
  void check() const;
};

/// A block with one counter for each axis that the loops around it move.
struct Tile {
  ir::BlockRef block;
  ir::Loops counters;  // The spatial ones first.
  ir::Stmt init;
  ir::Stmt body;
  ir::Exprs guards;   // They use no counter.
  ir::Expr is_first;  // Whether it starts the reduction.

  /// `nest` is loops around one block. Throws unless they cover a box of its points.
  static Tile of(const ir::Stmt& nest, const std::string& subject, arith::Facts& facts);
  std::string text() const;
};

/// Where the parameters of an intrinsic lie in a tile.
class Match {
 public:
  /// Throws an error that shows both, unless the intrinsic describes the tile.
  Match(const TensorIntrinsic& intrinsic, const Tile& tile, const std::string& subject,
        arith::Facts& facts);

  bool describes_init() const { return describes_init_; }
  /// One of the intrinsic's functions, on the tile's buffers. It starts by asserting each layout
  /// that it takes for granted.
  ir::Stmt instantiate(const ir::PrimFunc& func) const;

 private:
  struct Placement {
    ir::BufferRef buffer;
    ir::Exprs origin;
  };
  using Placements = std::unordered_map<ir::BufferRef, Placement>;

  void require_apart(const std::string& subject, arith::Facts& facts) const;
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
