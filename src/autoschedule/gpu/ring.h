// The slabs of a block's operands, on their way through shared memory.
#pragma once

#include "autoschedule/gpu/runs.h"
#include "autoschedule/gpu/tile_plan.h"

namespace tenloom::autoschedule {

/// An operand's tile in shared memory, once for each stage.
class SharedTile {
 public:
  SharedTile(const std::string& name, DType dtype, const Route& route, int64_t stages,
             int64_t length, int64_t depth);

  const ir::BufferRef& buffer() const { return buffer_; }
  bool lies_along_depth() const { return route_.lies_along_depth; }
  /// The subscripts of the element at a position along its side, and a step of the depth.
  ir::Exprs at(const ir::Expr& stage, const ir::Expr& position, const ir::Expr& step) const;
  ir::Expr address(const ir::Expr& stage, const ir::Expr& position, const ir::Expr& step,
                   bool writes = false) const;
  /// From one swizzled line to that which continues it.
  int64_t panel_bytes() const;

 private:
  Route route_;
  int64_t line_ = 0;
  ir::BufferRef buffer_;
};

/// A range of the points of some loops, which are counted as one.
struct Span {
  ir::Loops loops;
  ir::Expr tile;  // It starts at `tile * length`.
  int64_t length = 0;
};

/// Each thread's share of the copy of one tile to shared memory.
class TileCopy {
 public:
  /// Past the end of the depth there are zeros if `fills`. Past the side's there may be anything.
  TileCopy(const TileOperand& operand, const Route& route, const SharedTile& tile,
           const ir::Loop& threads, Span across, Span down, bool fills, const ir::Expr& stage);

  /// Null if it needs none.
  const ir::BufferRef& registers() const { return registers_; }
  /// Null for one that is asynchronous.
  ir::Stmt load() const;
  /// Part `part` of `parts` of one that is asynchronous, or else null.
  ir::Stmt start(const ir::Expr& part, int64_t parts) const;
  /// What must follow before it is awaited. It may be null.
  const ir::Stmt& finish() const { return finish_; }
  /// All three, with its registers.
  ir::Stmt at_once() const;

 private:
  ir::Loop turn_;
  ir::BufferRef registers_;
  ir::Stmt start_, finish_;
};

/// All the operands of a block. Slabs count from the block's first, and any past its last is
/// skipped.
class Ring {
 public:
  Ring(const PlannedProduct& planned, const ir::Gpu& gpu, const ir::Loop& threads,
       const BySide<ir::Expr>& tiles, const ir::Expr& first_slab, ir::Expr slabs);

  const BySide<std::vector<SharedTile>>& tiles() const { return tiles_; }
  const ir::Buffers& buffers() const { return buffers_; }
  const ir::Expr& slabs() const { return slabs_; }
  ir::Expr stage_of(const ir::Expr& slab) const { return slab % plan_.stages; }

  /// Starts the first slabs.
  ir::Stmt fill() const;
  // A slab takes these three in turn, or `bring` for all of them.
  ir::Stmt load(const ir::Expr& slab) const;
  ir::Stmt start(const ir::Expr& slab, const ir::Expr& part, int64_t parts) const;
  ir::Stmt finish(const ir::Expr& slab) const;
  ir::Stmt bring(const ir::Expr& slab) const;
  /// Afterwards all threads may read the oldest of the slabs that are ahead.
  ir::Stmt await() const;

 private:
  ir::Stmt of_slab(const ir::Expr& slab, const ir::Stmts& code) const;

  const TilePlan& plan_;
  ir::VarRef slab_ = ir::make_var("slab");
  ir::Expr slabs_;
  BySide<std::vector<SharedTile>> tiles_;
  std::vector<TileCopy> copies_;
  ir::Buffers buffers_;
  bool is_asynchronous_ = false;
};

}  // namespace tenloom::autoschedule
