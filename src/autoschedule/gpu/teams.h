// The innermost level of a contraction's plan. A *team* is the threads that compute one part of a
// block's tile from the operands in shared memory: a warp, or the four warps of a `wgmma`.
#pragma once

#include <memory>

#include "autoschedule/gpu/ring.h"
#include "ir/function_ref.h"

namespace tenloom::autoschedule {

/// The tile that a block works on, and where its operands are.
struct BlockTile {
  const MatrixProduct& product;
  const TilePlan& plan;
  ir::Loop threads;
  BySide<ir::Expr> number;  // The tile's index along each side.
  BySide<std::vector<SharedTile>> operands;

  /// Where this thread's team starts within the tile.
  ir::Expr team_origin(size_t side) const;
};

/// Writes the code of one thread of a team. The thread's accumulators, its *sums*, stay in
/// registers.
class Team {
 public:
  /// Returns the code that stores finished sums or runs the epilogue on them, in terms of the
  /// stage's loops.
  using Finish = ir::FunctionRef<ir::Stmt(const ir::Exprs&)>;

  static std::unique_ptr<Team> of(BlockTile tile);
  virtual ~Team() = default;

  const ir::Buffers& registers() const { return registers_; }
  /// The loops over the thread's own rows or columns.
  const ir::Loops& own(size_t side) const { return own_[side]; }
  /// The position in the block's tile of the current iteration of those loops.
  const ir::Expr& position(size_t side) const { return position_[side]; }
  /// How many threads of a team have the same rows. They are consecutive.
  int64_t threads_per_row() const { return threads_per_row_; }
  /// The values of the stage's loops at the thread's current point, clamped at the edges.
  virtual ir::Substitution own_point() const;
  ir::Stmt at_each_point(const ir::Stmt& body) const {
    return ir::wrap(own_[kRows], ir::wrap(own_[kColumns], body));
  }
  ir::Expr sum(size_t i = 0) const { return ir::load(sums_[i], subscripts_); }
  ir::Stmt set_sum(const ir::Expr& value, size_t i = 0) const {
    return ir::store(sums_[i], subscripts_, value);
  }

  /// Initializes the sums. The values are in terms of the stage's loops.
  ir::Stmt start(const ir::Exprs& values) const;
  /// The pipelined loop over all the slabs of a ring. `first_slab` is the number of its first slab
  /// in the whole depth.
  virtual ir::Stmt multiply(const Ring& ring, const ir::Expr& first_slab) const;
  /// Adds the product of one slab that is already in shared memory.
  ir::Stmt multiply_in_place() const;
  /// Passes each sum that is inside the result to `finish`. It may reuse the shared memory of
  /// operands whose scope has ended.
  virtual ir::Stmt write_out(Finish finish) const = 0;

 protected:
  explicit Team(BlockTile tile) : tile_(std::move(tile)) {}

  /// Loads the operands of one step from a pipeline stage into one of two slots of registers.
  virtual ir::Stmt load(const ir::Expr& stage, const ir::Expr& step,
                        const ir::Expr& slot) const = 0;
  /// Updates the sums from the operands in `slot`. `depth` is that step's position in the whole
  /// depth.
  virtual ir::Stmt update(const ir::Expr& depth, const ir::Expr& slot) const = 0;
  ir::BufferRef new_registers(const std::string& name, DType dtype, const ir::Exprs& shape);

  BlockTile tile_;
  BySide<ir::Loops> own_;
  BySide<ir::Expr> position_;
  int64_t threads_per_row_ = 0;
  ir::Buffers sums_;
  ir::Exprs subscripts_;

 private:
  ir::Buffers registers_;
};

/// A team that uses scalar arithmetic, and so takes any reducer and any terms.
std::unique_ptr<Team> team_of_plain_arithmetic(BlockTile tile);
/// A team that uses tensor cores, and so takes only a sum of products.
std::unique_ptr<Team> team_of_matrix_instruction(BlockTile tile);

}  // namespace tenloom::autoschedule
