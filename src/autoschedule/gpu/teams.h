// What the teams of a block do with the slabs of its ring: the innermost level of a contraction.
#pragma once

#include "autoschedule/gpu/ring.h"
#include "ir/function_ref.h"

namespace tenloom::autoschedule {

struct TileWork {
  const MatrixProduct& product;
  const TilePlan& plan;
  const Ring& ring;
  ir::Loop threads;
  BySide<ir::Expr> tiles;  // The block's.
  ir::Expr first_slab;
  ir::Exprs starts;  // Of the sums, in terms of the stage's loops.
  /// What becomes of finished sums, in those terms too.
  ir::FunctionRef<ir::Stmt(const ir::Exprs&)> finish;

  /// Where this thread's team starts within the block's tile.
  ir::Expr team_origin(size_t side) const;

  /// All the steps of all the slabs. `load(stage, step, slot)` brings a step's operands into one of
  /// two slots of registers, while `update(slab, step, slot)` uses those of the step before.
  using Step = ir::FunctionRef<ir::Stmt(const ir::Expr&, const ir::Expr&, const ir::Expr&)>;
  ir::Stmt through_registers(Step load, Step update) const;
};

/// One thread's code, for any reducer and any terms.
ir::Stmt with_plain_arithmetic(const TileWork& work);
/// One thread's code, for a sum of products.
ir::Stmt with_matrix_instruction(const TileWork& work);

}  // namespace tenloom::autoschedule
