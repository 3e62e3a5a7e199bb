// The software pipeline that copies a block's operands to shared memory, a slab at a time, ahead of
// the arithmetic. Shared memory is a ring buffer with one slab for each pipeline *stage*.
//
//     for slab:                 copy slabs 0 to lookahead - 1
//       copy(slab)         ->   for slab:
//       multiply(slab)            wait for slab
//                                 start copy(slab + lookahead), and meanwhile multiply(slab)
#pragma once

#include "autoschedule/gpu/runs.h"
#include "autoschedule/gpu/tile_plan.h"

namespace tenloom::autoschedule {

/// An operand's tile in shared memory, with a copy for each pipeline stage. Its lines are padded or
/// swizzled to avoid bank conflicts. Its shape is (stages, panels, lines, line length), where a
/// *panel* holds one cache line's worth of each line of a swizzled tile.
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
  /// The distance in bytes from one panel of a swizzled tile to the next.
  int64_t panel_bytes() const;

 private:
  Route route_;
  int64_t line_ = 0;  // The elements of a line within one panel, without padding.
  ir::BufferRef buffer_;
};

/// A range of the iterations of some loops, which are numbered as if the loops were fused.
struct Span {
  ir::Loops loops;
  ir::Expr tile;  // The range starts at `tile * length`.
  int64_t length = 0;
};

/// Each thread's share of the copy of one tile to shared memory.
class TileCopy {
 public:
  /// If `zero_fills` is set, the elements past the end of the depth are zeros. Those past the end
  /// of the side are unspecified.
  TileCopy(const TileOperand& operand, const Route& route, const SharedTile& tile,
           const ir::Loop& threads, Span side_span, Span depth_span, bool zero_fills,
           const ir::Expr& stage);

  /// The registers that a synchronous copy passes through. Null for an asynchronous copy.
  const ir::BufferRef& registers() const { return registers_; }
  /// Loads the elements into the registers. Null for an asynchronous copy.
  ir::Stmt load() const;
  /// Starts part number `part` of the `parts` of an asynchronous copy. Null for a synchronous one.
  ir::Stmt start(const ir::Expr& part, int64_t parts) const;
  /// Stores the registers to shared memory, which must precede the wait. Null for an asynchronous
  /// copy.
  const ir::Stmt& finish() const { return finish_; }
  /// The whole copy: `load`, `start` and `finish`, inside the allocation of the registers.
  ir::Stmt at_once() const;

 private:
  ir::Loop iteration_;
  ir::BufferRef registers_;
  ir::Stmt start_, finish_;
};

/// The pipeline of all of a block's operands. Slabs are numbered from the block's first, and the
/// copy of any past its last is skipped.
class Ring {
 public:
  Ring(const PlannedProduct& planned, const ir::Gpu& gpu, const ir::Loop& threads,
       const BySide<ir::Expr>& tiles, const ir::Expr& first_slab, ir::Expr slabs);

  const BySide<std::vector<SharedTile>>& tiles() const { return tiles_; }
  const ir::Buffers& buffers() const { return buffers_; }
  const ir::Expr& slabs() const { return slabs_; }
  ir::Expr stage_of(const ir::Expr& slab) const { return slab % plan_.stages; }

  /// The pipeline's prologue, which starts the copies of the first slabs.
  ir::Stmt fill() const;
  // The copy of a slab has the next three phases, as in TileCopy, between which arithmetic can run.
  // `copy_slab` is all three at once.
  ir::Stmt load(const ir::Expr& slab) const;
  ir::Stmt start(const ir::Expr& slab, const ir::Expr& part, int64_t parts) const;
  ir::Stmt finish(const ir::Expr& slab) const;
  ir::Stmt copy_slab(const ir::Expr& slab) const;
  /// Waits until all threads may read the oldest of the slabs that are being copied.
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
